# Punjabi et al.: patch size × patch count. The poster gives only each set's best cell, so the steps are ours.
#   widtune search punjabi_grid [--data firemaker]
# Cost: 15 trials of ResNet-18, the largest of four trillion pixels. GPU work. Published on IAM: 96.8%.

extends: recipes/punjabi.yaml
data: iam

fixed:
  query_patches: 64

search:
  patch_size: [100, 300, 600, 800, 1200]
  patch_count: [16, 64, 300]

sweep:
  query_patches: [16, 64, 300]

published:
  - {layout: iam, writers: 657, top1: 96.8, where: {patch_size: 600, patch_count: 300, query_patches: 300}}
  - {layout: firemaker, writers: 250, top1: 99.2, where: {patch_size: 1200, patch_count: 300, query_patches: 300}}
  - {layout: icdar17, writers: 720, top1: 83.6, where: {patch_size: 800, patch_count: 64, query_patches: 64}}
