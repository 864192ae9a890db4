# Nguyen et al., figure 8: accuracy against the training characters a writer, on 100 writers of JEITA-HP.
#   widtune search nguyen_figure8 [--data ANY_CHARACTER_SET]
# Cost: 7 trials of up to two million patches an epoch. GPU work. Published: 92.80% with 50 characters.

extends: recipes/nguyen.yaml
data: jeita

fixed:
  writers: 100

search:
  patch_count: [10, 20, 50, 100, 200, 500, 1000]

# The points whose values the text gives.
published:
  - {layout: jeita, writers: 100, top1: 92.80, where: {patch_count: 50}}
  - {layout: jeita, writers: 100, top1: 97.52, where: {patch_count: 100}}
  - {layout: jeita, writers: 100, top1: 99.97, where: {patch_count: 500}}
