# The worst error of width d against width d+1 on a bowl as depth grows, with the floor that theory sets for width d.
#
# Each trial keeps the weights with the least training error on `size` noiseless points. The worst error is taken on
# the ball inside the cube. The limits are 6 inputs and 64 layers.
#
# Other keys, with their defaults: seed (0), trials (20), restarts (8), start (near_identity, or recipe to follow
# training.init) and lm_steps (20), the steps of Levenberg-Marquardt after the best restart. `training` takes adamw,
# sgd or lm, without an output bias.
name: width-threshold
experiments:
  width_threshold:
    inputs: [1, 2, 3]
    depths: [1, 2, 4, 8, 16, 32]
    size: 1000
    trials: 20
    restarts: 8
    start: near_identity
    # The deepest nets get stuck at the higher rate. Training error chooses between the two.
    training: {optimizer: adamw, learning_rate: [0.003, 0.02], schedule: cosine, weight_decay: 0, batch_size: 64,
               steps: 12000, output_bias: false, scaling: none}
