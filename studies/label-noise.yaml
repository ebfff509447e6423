# Nets that train to their last epoch learn wrong labels by heart, and early stopping keeps them from it.
name: label-noise
datasets:
  - {name: board, function: checkerboard, inputs: 2, parameters: {squares: 2}}
sizes: [200]
widths: [4, 16, 64]
depths: [3]
seeds: 8
training: {weight_decay: 0}
sweep: {noise: [0, 0.1, 0.2], select: [best, last]}
