# The best model for your own scans.
#   widtune search general --data FOLDER_OR_MANIFEST
# Cost: for a few hundred pages on two cores, a quarter of an hour with bfloat16, and over twice that without.
# For a better model, raise --trials or --set megapixels=...; for one at once, `enroll --from base`.

query: short
trials: 8

fixed:
  extractor: compact
  megapixels: 1200
  batch_size: 64

search:
  aggregator: [average, akma, max]
  k: {values: [4, 8, 16, 32], when: {aggregator: akma}}
  tuple_size: [2, 3, 4, 6, 8]
  patch_size: [32, 40, 48, 64]
  patch_count: [250, 1000, 4000]

# Tried first, the likeliest winner at their head: it runs whole, and others stop sooner beside it.
# Then Optuna chooses.
cells:
  - {aggregator: average, tuple_size: 2, patch_size: 40, patch_count: 1000}
  - {aggregator: akma, k: 16, tuple_size: 3, patch_size: 32, patch_count: 1000}
  - {aggregator: akma, k: 32, tuple_size: 2, patch_size: 48, patch_count: 4000}
  - {aggregator: average, tuple_size: 4, patch_size: 32, patch_count: 4000}
