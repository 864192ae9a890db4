# The best model for your own scans, adapted from base. If no trial beats base, base is registered with your writers.
#   widtune search general --data FOLDER_OR_MANIFEST
# Cost: for a few hundred pages on two cores, about a quarter of an hour. It prints an estimate for your machine.
# For a better model, raise --trials or --set training_seconds=...; for one at once, `enroll --from base`.

query: short
trials: 24
finalists: 2
training_seconds: 30

fixed:
  quantize: true

search:
  # Trials that train no net share their blocks, and most of them cost a second or two.
  refit: {values: [codebook, net, none], shares: [17, 5, 2], when: {weights: base}}
  refit_scale: {values: [1, 1.35], when: {weights: base, refit: [codebook, net]}}
  base_weight: {values: [0, 0.5, 1, 2], when: {weights: base, refit: [codebook, net]}}
  second_scale: {values: [null, 1.35], when: {weights: base}}
  gradients_weight: {values: [0, 0.4], when: {weights: base}}
  aggregator: {values: [average, akma, max], when: {refit: net}}
  k: {values: [4, 8, 16, 32], when: {refit: net, aggregator: akma}}
  tuple_size: {values: [2, 3, 4, 6, 8], when: {refit: net}}
  patch_size: {values: [32, 40, 48, 64], when: {refit: net}}
  patch_count: {values: [250, 1000, 4000], when: {refit: net}}
  learning_rate: {values: [1e-3, 4e-3], when: {refit: net}}

# Tried first, so that even a short search varies each of these. Then Optuna chooses.
cells:
  - {refit: codebook, refit_scale: 1, base_weight: 1, second_scale: null, gradients_weight: 0}
  - {refit: net, aggregator: average, tuple_size: 2, patch_size: 40, patch_count: 1000}
  - {refit: net, aggregator: akma, k: 16, tuple_size: 3, patch_size: 32, patch_count: 1000}
  - {refit: net, aggregator: akma, k: 32, tuple_size: 2, patch_size: 48, patch_count: 4000}
