# Trained to the end on noisy rows, nets do worst where they have about as many parameters as rows.
# Does weight decay remove that peak? See figures/error_by_parameters.png.
name: double-descent
datasets:
  - {name: friedman, function: friedman, inputs: 10, noise: 2}
sizes: [100]
widths: [1, 2, 4, 6, 8, 12, 16, 24, 48, 192]
depths: [1]
seeds: 48
boosted_trees: false
training: {select: last}
recipes:
  decay_0: {weight_decay: 0}
  decay_0.03: {weight_decay: 0.03}
  decay_0.3: {weight_decay: 0.3}
