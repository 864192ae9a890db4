# The whole path on synthetic handwriting, with no download. Its scores say nothing about real hands.
#   widtune search demo
# Cost: about two minutes on two cores.

extends: general
data: demo
trials: 4

fixed:
  megapixels: 10
  batch_size: 32
