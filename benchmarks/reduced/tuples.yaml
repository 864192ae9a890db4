# The IAM column of Nguyen et al., table 2, reduced.
# Cost: about 10 minutes on one core.

extends: nguyen_table2
data: iam

cells:
  - {writers: 50}

fixed:
  scale: 0.5
  patch_size: 32
  ink_window: 16
  normalize: true
  head_norm: true
  epochs: null
  patience: null
  reshuffles: 1
  megapixels: 100
  learning_rate: 1e-3
  schedule: cosine
