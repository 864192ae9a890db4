# Nguyen et al., figure 7: accuracy against tuple size, for both extractors, on 100 writers of JEITA-HP.
#   widtune search nguyen_figure7 [--data ANY_CHARACTER_SET]
# Cost: 16 trials of a million patches an epoch. GPU work. Published: 99.09% at 10, and 99.97% at 20.

extends: recipes/nguyen.yaml
data: jeita

fixed:
  writers: 100

search:
  extractor: [subregion, character]
  tuple_size: [1, 2, 5, 10, 20, 30, 40, 50]

# The points whose values the text gives.
published:
  - {layout: jeita, writers: 100, top1: 48.47, where: {extractor: subregion, tuple_size: 1}}
  - {layout: jeita, writers: 100, top1: 99.09, where: {extractor: subregion, tuple_size: 10}}
  - {layout: jeita, writers: 100, top1: 99.97, where: {extractor: subregion, tuple_size: 20}}
  - {layout: jeita, writers: 100, top1: 40.16, where: {extractor: character, tuple_size: 1}}
  - {layout: jeita, writers: 100, top1: 99.78, where: {extractor: character, tuple_size: 20}}
