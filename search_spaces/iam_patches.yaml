# Tuple size, K in AKMA, patch size and patch count on IAM, with the aggregator.
#   widtune prepare PATH_TO_IAM && widtune search iam_patches
# Cost: 10 to 15 minutes on two cores for 287 writers.

extends: general
data: iam
