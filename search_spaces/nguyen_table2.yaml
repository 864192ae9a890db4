# Nguyen et al., table 2: Firemaker, IAM and the two joined, by one 20-tuple and by five.
#   widtune search nguyen_table2 [--data iam]
# Cost: 3 trials; an epoch on IAM is 6.5 million patches. GPU work. Published on IAM: 90.12%, and 93.14% by five.

extends: recipes/nguyen.yaml
data: [firemaker, iam]

cells:
  - {subset: firemaker, writers: 250}
  - {subset: iam, writers: 650}
  - {subset: firemaker+iam, writers: 900}

sweep:
  query_patches: [20, 100]

# The rival is the combination of handcrafted features by Bulacu and Schomaker, for equations 4 and 5.
# The paper puts its deviation at 3 to 4 points; the larger is taken.
published:
  - layout: firemaker
    writers: 250
    top1: 92.38
    top10: 97.67
    where: {query_patches: 20}
    rival: {name: HF-comb, top1: 83, deviation: 4, runs: 50}
  - layout: iam
    writers: 650
    top1: 90.12
    top10: 97.82
    where: {query_patches: 20}
    rival: {name: HF-comb, top1: 89, deviation: 4, runs: 50}
  - layout: firemaker+iam
    writers: 900
    top1: 91.81
    top10: 98.07
    where: {query_patches: 20}
    rival: {name: HF-comb, top1: 87, deviation: 4, runs: 50}
  - {layout: firemaker, writers: 250, top1: 93.56, where: {query_patches: 100}}
  - {layout: iam, writers: 650, top1: 93.14, where: {query_patches: 100}}
  - {layout: firemaker+iam, writers: 900, top1: 94.75, where: {query_patches: 100}}
