# Error against rows and parameters, and the best shape for each amount of compute, at three levels of noise.
name: scaling
datasets:
  - {name: friedman, function: friedman, inputs: 5}
sizes: [250, 500, 1000, 2000, 4000, 8000]
widths: [3, 4, 6, 8, 12, 16, 32]
depths: [1]
seeds: 16
training: {epochs: 200}  # with `steps`, more rows would cost no more compute
sweep: {noise: [0.5, 1, 2]}
boosted_trees: false
