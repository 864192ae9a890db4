# Punjabi et al., table 2: the page model and the best patch model on IAM, Firemaker and ICDAR17.
#   widtune search punjabi_table2 [--data iam]
# Cost: 6 trials of ResNet-18; the patch model on IAM sees a trillion pixels. GPU work. Published on IAM: 96.8%.

extends: recipes/punjabi.yaml
data: [iam, firemaker, icdar17]

cells:
  - {subset: iam, writers: 657, whole_page: true, accumulate: 16}
  - {subset: iam, writers: 657, patch_size: 600, patch_count: 300, query_patches: 300}
  - {subset: firemaker, writers: 250, whole_page: true, accumulate: 16}
  - {subset: firemaker, writers: 250, patch_size: 1200, patch_count: 300, query_patches: 300}
  - {subset: icdar17, writers: 720, whole_page: true, accumulate: 16}
  - {subset: icdar17, writers: 720, patch_size: 800, patch_count: 64, query_patches: 64}

published:
  - {layout: iam, writers: 657, top1: 91.3, where: {whole_page: true}}
  - {layout: iam, writers: 657, top1: 96.8, where: {whole_page: false}}
  - {layout: firemaker, writers: 250, top1: 98.3, where: {whole_page: true}}
  - {layout: firemaker, writers: 250, top1: 99.2, where: {whole_page: false}}
  - {layout: icdar17, writers: 720, top1: 83.0, where: {whole_page: true}}
  - {layout: icdar17, writers: 720, top1: 83.6, where: {whole_page: false}}
