# Nguyen et al., figure 7, reduced. Its seed is not table 1's, so the cells that they share show the noise.
# Cost: about 25 minutes on one core.

extends: characters.yaml

fixed:
  aggregator: average
  k: 1
  seed: 1

cells:
  - {tuple_size: 1, batch_size: 200}
  - {tuple_size: 2, batch_size: 100}
  - {tuple_size: 5, batch_size: 40}
  - {tuple_size: 10, batch_size: 20}
  - {tuple_size: 20, batch_size: 10}

# One tuple, as in the paper, and then 20 characters for every tuple size.
sweep:
  query_patches: [1, 20]
