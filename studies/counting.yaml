# The labellings that threshold units and small networks really make, against Cover's count and Zhang's Lemma 1.
#
# A linear program decides whether one unit can make a labelling, and networks are enumerated in full. The points are
# Gaussian (random) or lie on the curve (t, t², ...). A count depends on the points, so it is a lower bound on the
# growth function.
#
# The limits are 20 points, 4 inputs, 4 hidden units and 5e9 networks. `seed` is 0 by default.
name: counting
experiments:
  counting:
    points: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]
    inputs: [1, 2, 3]
    hidden: [1, 2, 3]
    layouts: [curve, random]
