# Nguyen et al., table 1: extractor × aggregator × K, on 100 writers of JEITA-HP. Tuple size 1 is "None".
#   widtune search nguyen_table1 [--data ANY_CHARACTER_SET]
# Cost: 11 trials of a million patches an epoch. GPU work. Published best: 99.97%.

extends: recipes/nguyen.yaml
data: jeita

fixed:
  writers: 100

search:
  extractor: [subregion, character]
  tuple_size: [1, 20]
  aggregator: {values: [average, max, akma], when: {tuple_size: 20}}
  k: {values: [10, 20, 40, 50], when: {aggregator: akma}}

published:
  - {layout: jeita, writers: 100, top1: 48.47, where: {extractor: subregion, tuple_size: 1}}
  - {layout: jeita, writers: 100, top1: 99.97, where: {extractor: subregion, tuple_size: 20, aggregator: average}}
  - {layout: jeita, writers: 100, top1: 92.00, where: {extractor: subregion, aggregator: max}}
  - {layout: jeita, writers: 100, top1: 99.53, where: {extractor: subregion, aggregator: akma, k: 10}}
  - {layout: jeita, writers: 100, top1: 99.89, where: {extractor: subregion, aggregator: akma, k: 20}}
  - {layout: jeita, writers: 100, top1: 99.82, where: {extractor: subregion, aggregator: akma, k: 40}}
  - {layout: jeita, writers: 100, top1: 99.86, where: {extractor: subregion, aggregator: akma, k: 50}}
  - {layout: jeita, writers: 100, top1: 40.16, where: {extractor: character, tuple_size: 1}}
  - {layout: jeita, writers: 100, top1: 99.78, where: {extractor: character, tuple_size: 20, aggregator: average}}
  - {layout: jeita, writers: 100, top1: 91.78, where: {extractor: character, aggregator: max}}
  - {layout: jeita, writers: 100, top1: 98.56, where: {extractor: character, aggregator: akma, k: 10}}
  - {layout: jeita, writers: 100, top1: 99.45, where: {extractor: character, aggregator: akma, k: 20}}
  - {layout: jeita, writers: 100, top1: 99.78, where: {extractor: character, aggregator: akma, k: 40}}
  - {layout: jeita, writers: 100, top1: 99.80, where: {extractor: character, aggregator: akma, k: 50}}
