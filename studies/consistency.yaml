# Liu & Wang's estimator: width d+1, depth ceil(m^0.15), and predictions truncated at m^0.05, for m samples.
#
# Each trial keeps the weights with the least training error over all restarts, learning rates and epochs. A problem
# has the keys of a generated dataset, with up to 32 inputs. The powers and theta must meet the theorem's conditions.
# level_factor (1) multiplies the truncation level, so set it to the target's range. test_rows is 100,000 by default,
# and outlier_trials (200) measures what truncation saves when a net fits the largest noise value.
#
# Other keys, with their defaults: seed (0), trials (20), restarts (8), start (near_identity, or recipe to follow
# training.init) and lm_steps (0), the steps of Levenberg-Marquardt after the best restart. `training` takes adamw,
# sgd or lm, without an output bias.
name: consistency
experiments:
  consistency:
    problems:
      - {name: kink-gaussian, function: kink, inputs: 1, noise: 0.5}
      - {name: sine-gaussian, function: sine, inputs: 2, noise: 0.5}
      - {name: bump-gaussian, function: wendland, inputs: 3, noise: 0.5}
      - {name: kink-student, function: kink, inputs: 1, noise: 0.5, student_t: 2.5}
      - {name: sine-student, function: sine, inputs: 2, noise: 0.5, student_t: 2.5}
      - {name: bump-student, function: wendland, inputs: 3, noise: 0.5, student_t: 2.5}
      - {name: ramp-heavy-inputs, function: "netsize.experiments.targets:ramp", inputs: 1, noise: 0.5, student_t: 2.5,
         sampler: "netsize.experiments.targets:heavy_tailed"}
    sizes: [32, 128, 512, 2048, 8192, 32768, 131072]
    depth_power: 0.15
    level_power: 0.05
    theta: 0.2
    trials: 20
    restarts: 8
    start: near_identity
    training: {optimizer: adamw, learning_rate: [0.003, 0.02], schedule: cosine, weight_decay: 0, batch_size: 64,
               steps: 30000, output_bias: false, scaling: none}
