# Does the best learning rate stay the same as nets get wider? See figures/sweep_learning_rate.png.
name: mup
datasets:
  - {name: friedman, function: friedman, inputs: 10, noise: 0.5, test_rows: 500}
sizes: [4096]
widths: [32, 128, 512]
depths: [2]
seeds: 4
boosted_trees: false
training: {epochs: 2, warmup: 0.05, select: last}
sweep:
  optimizer: [adamw, sgd]
  parametrization: [standard, mup]
  learning_rate: [0.002, 0.004, 0.008, 0.016, 0.032, 0.064, 0.128, 0.256, 0.512]
