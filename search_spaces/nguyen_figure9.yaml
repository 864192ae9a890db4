# Nguyen et al., figure 9: accuracy against the number of writers, who are drawn anew 20 times.
#   widtune search nguyen_figure9 [--data ANY_CHARACTER_SET]
# Cost: 160 trials of up to 800,000 patches an epoch. GPU work. Published: 93.82% on 400 writers.

extends: recipes/nguyen.yaml
data: jeita
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]

fixed:
  patch_count: 100

search:
  writers: [2, 10, 20, 50, 100, 200, 300, 400]

# The points whose values the text gives.
published:
  - {layout: jeita, writers: 100, top1: 97.52, where: {writers: 100}}
  - {layout: jeita, writers: 200, top1: 94.62, where: {writers: 200}}
  - {layout: jeita, writers: 300, top1: 94.02, where: {writers: 300}}
  - {layout: jeita, writers: 400, top1: 93.82, where: {writers: 400}}
