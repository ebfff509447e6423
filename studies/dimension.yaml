# How fast the error falls with 1 to 8 inputs, on functions of known smoothness, beside the minimax rate.
#
# Each trial draws a function from a Gaussian process with Matérn's kernel, so its smoothness and the best possible
# predictor are known. The rate is minus the slope of log RMSE on log size. To check that training has not stalled,
# the largest size is also trained with four times the steps.
#
# Other keys, with their defaults: seed (0), noise (0.3), trials (8), width (32), depth (3) and steps (12,000). The
# limits are 32 inputs, smoothness 0.25 to 5, and 6,400 rows.
name: dimension
experiments:
  dimension:
    inputs: [1, 2, 3, 4, 6, 8]
    smoothness: [0.5, 1.5, 2.5]
    sizes: [200, 800, 3200]
