# Why does width d+1 beat width d? The paper's training from four starts, on the paper's function.
name: dead-units
protocol: paper
split: {validation: 0.16}
datasets:
  - {name: wendland, function: wendland, inputs: 3, noise: [0.1, 0.5], sizes: [3000]}
recipes:
  he: {}                      # the paper's start
  rescaled: {init: rescaled}  # each layer rescaled to the data
  biased: {init: biased}      # biases that make every unit active
  active: {init: active}      # both
widths: [d, d+1]
depths: [1, 2, 3, 5, 7, 9, 13]
seeds: 48
boosted_trees: false
