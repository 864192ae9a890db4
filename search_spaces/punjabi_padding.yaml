# Punjabi et al.'s text padding against blank padding, for the page model. The poster gives no figure without it.
#   widtune search punjabi_padding [--data firemaker]
# Cost: 2 trials of ResNet-18 on whole pages, 50 billion pixels each. GPU work. Published on IAM: 91.3%.

extends: recipes/punjabi.yaml
data: iam

fixed:
  whole_page: true
  accumulate: 16

search:
  text_padding: [true, false]

published:
  - {layout: iam, writers: 657, top1: 91.3, where: {text_padding: true}}
  - {layout: firemaker, writers: 250, top1: 98.3, where: {text_padding: true}}
  - {layout: icdar17, writers: 720, top1: 83.0, where: {text_padding: true}}
