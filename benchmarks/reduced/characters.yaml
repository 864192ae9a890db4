# The recipe of Nguyen et al. on characters, cut down to minutes on one core. For other spaces to extend.

extends: nguyen_table1
data: chinese_mnist
repeats: 10

fixed:
  patch_size: 32
  normalize: true
  head_norm: true  # Without it, the loss stays at chance for this whole budget.
  epochs: null
  patience: null
  reshuffles: 1
  megapixels: 40
  learning_rate: 1e-3
  schedule: cosine
