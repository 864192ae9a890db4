# The recipe of Punjabi, Prieto and Vidal (2020), for other spaces to extend.

grid: true
query: page

fixed:
  binarize: none
  writing_size: null
  normalize: true
  text_padding: true
  sampling: uniform
  tuple_size: 1
  augment: false
  extractor: resnet18
  weights: imagenet
  aggregator: average
  head_norm: false
  epochs: 15
  batch_size: 32
  accumulate: 4  # 32 large patches at once do not fit most machines.
  optimizer: sgd
  learning_rate: 0.01
  schedule: constant
  label_smoothing: 0
  decision: vote
