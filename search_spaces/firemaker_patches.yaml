# Tuple size, K in AKMA, patch size and patch count on Firemaker, with the aggregator.
#   widtune prepare PATH_TO_FIREMAKER && widtune search firemaker_patches
# Cost: the training budget of iam_patches. It has not been run on the real data set.

extends: general
data: firemaker
