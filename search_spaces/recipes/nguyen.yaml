# The recipe of Nguyen et al. (2019), sections 4.1 and 4.2, for other spaces to extend.

grid: true
query: page
repeats: 20

fixed:
  binarize: otsu
  writing_size: null
  sampling: ink
  ink_window: 32
  patch_size: 64
  patch_count: 500
  tuple_size: 20
  augment: false
  extractor: subregion
  aggregator: average
  head_norm: false
  epochs: 1000  # In practice, patience ends it.
  patience: 20
  reshuffles: 20
  batch_size: 10
  optimizer: adam
  learning_rate: 1e-4
  schedule: constant
  label_smoothing: 0
  clip_norm: 1
  decision: mean
  query_patches: 1  # Rounded up to one tuple, whatever its size.
