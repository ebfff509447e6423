# How often each of Zhang's guarantees fails, at the sample size that it asks for and at smaller ones.
#
# The input is uniform on [0, 1], and the label 1[x >= 1/2] is flipped with probability bayes_error, so true errors
# are known exactly. `classifiers` is a grid of `functions` thresholds (an odd number), as many independent
# classifiers that each err just above epsilon, or all networks of one input and one hidden unit. A size is enough if
# at most eta of the trials fail from there on.
#
# The limits are 10,001 functions, 100,000 trials and 1e6 samples for a network. `seed` is 0 by default.
name: coverage
experiments:
  coverage:
    eta: 0.05
    r: 0.5
    functions: 101
    trials: 5000
    cases:
      - {classifiers: grid, theorem: 1, bayes_error: 0.1, epsilon: 0.05}
      - {classifiers: grid, theorem: 2, bayes_error: 0.02, epsilon: 0.1}
      - {classifiers: grid, theorem: exact_tail, bayes_error: 0.02, epsilon: 0.1}
      - {classifiers: grid, theorem: 3, bayes_error: 0.1, epsilon: 0.05}
      - {classifiers: independent, theorem: 2, epsilon: 0.1}
      - {classifiers: independent, theorem: exact_tail, epsilon: 0.1}
      - {classifiers: network, theorem: 1, bayes_error: 0.1, epsilon: 0.05}
      - {classifiers: network, theorem: 2, bayes_error: 0.02, epsilon: 0.1}
      - {classifiers: network, theorem: 3, bayes_error: 0.1, epsilon: 0.05}
