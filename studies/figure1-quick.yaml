# Figure 1 of Liu & Wang (2024) from a smaller grid: 2,880 nets of 2,000 epochs each, a few minutes on two cores.
name: figure1-quick
protocol: paper
datasets:
  - {name: wendland, function: wendland, inputs: 3, noise: [0.1, 0.5, 0.7071067811865476]}
sizes: [500, 1000, 2000, 4000, 10000]
widths: [d, d+1, 10d]
depths: [1, 2, 4, 6]
seeds: 16
boosted_trees: false
claims: [error_falls, extra_unit_helps, extra_unit_matters_most]
