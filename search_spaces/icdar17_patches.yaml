# Tuple size, K in AKMA, patch size and patch count on ICDAR17 Historical-WI, with the aggregator.
#   widtune prepare PATH_TO_ICDAR17 && widtune search icdar17_patches
# Cost: the training budget of iam_patches. It has not been run on the real data set.

extends: general
data: icdar17
