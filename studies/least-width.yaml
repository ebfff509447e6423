# The least width that works, by activation, skips and outputs, beside the known thresholds.
#
# Nets fit a bowl, and a sine wave for each further output. A width works if its median trial has an RMSE of at most
# `tolerance` of each output's standard deviation, or a worst error of at most that fraction of its range.
#
# Other keys, with their defaults: seed (0), depth (8), size (1,000), tolerance (0.1), trials (3), restarts (5), steps
# (10,000) of AdamW, and then lm_steps (60). The limits are 4 inputs, 8 outputs, width 12 and 32 layers.
name: least-width
experiments:
  least_width:
    inputs: 2
    outputs: [1, 2, 3]
    widths: [1, 2, 3, 4, 5]
    activations: [relu, leaky_relu, tanh, silu]
    skips: [false, true]
