# A net of one's own, from separable.py in this folder, with no fixed filters beside it.
#   widtune search examples/own_extractor.yaml
# Cost: about a minute on two cores, on synthetic handwriting.

data: demo
trials: 2

fixed:
  extractor: separable:build
  megapixels: 20
  descriptor:
    - {branch: net}

search:
  learning_rate: {low: 1e-3, high: 1e-2, log: true}
