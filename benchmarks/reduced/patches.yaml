# The IAM column of Punjabi et al., table 2, reduced, and its page model again with blank padding.
# Cost: about 13 minutes on one core.

extends: punjabi_table2
data: iam

fixed:
  writers: 50
  scale: 0.25
  epochs: null
  megapixels: 100
  accumulate: 1
  optimizer: adam  # With the SGD of the paper, so few steps hardly move the loss.
  learning_rate: 1e-3
  schedule: cosine

cells:
  - {whole_page: true, text_padding: true, batch_size: 6}
  - {whole_page: true, text_padding: false, batch_size: 6}
  - {whole_page: false, text_padding: true, patch_size: 150, patch_count: 300, query_patches: 30}
