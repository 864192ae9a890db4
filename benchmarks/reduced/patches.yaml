# The IAM column of Punjabi et al., table 2, reduced, and its page model again with blank padding.
# Cost: about 15 minutes on two cores.

extends: punjabi_table2
data: iam

fixed:
  writers: 50
  scale: 0.25
  epochs: null
  megapixels: 120
  accumulate: 1
  schedule: cosine

cells:
  - {whole_page: true, text_padding: true, batch_size: 8}
  - {whole_page: true, text_padding: false, batch_size: 8}
  - {whole_page: false, text_padding: true, patch_size: 150, patch_count: 300, query_patches: 30}
