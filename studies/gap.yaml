# The samples that a threshold network needs to come within epsilon of the Bayes error, against each bound.
#
# Inputs are uniform on [-1, 1]. The label is 1 inside a polygon with `hidden` sides, and is flipped with probability
# bayes_error. Training replaces each threshold with an ever steeper tanh, and keeps the best restart. If that fits
# clearly worse than the Bayes rule, more restarts begin from nets that Levenberg-Marquardt has fitted. The need is
# the first size at which 1 - eta of the trials come within epsilon of the Bayes error. A net is stuck if its training
# error is over epsilon / 2 above the Bayes rule's. The figure solves Theorem 1 at epsilon / 2, since it must cover
# both the net found and the best one.
#
# Other keys are seed (0) and test_rows (20,000). The limits are 2 to 64 inputs, 32 hidden units and 10,000 steps.
name: gap
experiments:
  gap:
    inputs: [2, 4, 8]
    hidden: [1, 3, 6]
    bayes_errors: [0, 0.1]
    epsilon: 0.1
    eta: 0.1
    r: 0.5
    sizes: [6, 9, 12, 18, 25, 35, 50, 71, 100, 141, 200, 283, 400, 566, 800, 1131, 1600, 2263, 3200, 4525]
    trials: 100
    restarts: 5
    steps: 500
