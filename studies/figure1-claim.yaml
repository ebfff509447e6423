# The third claim of Figure 1, on seeds that figure1-part.yaml did not run at width 30.
name: figure1-claim
protocol: paper
datasets:
  - {name: wendland, function: wendland, inputs: 3, noise: [0.5, 0.7071067811865476]}
sizes: [500, 1000, 2000, 4000, 8000]
widths: [d, d+1, 10d]
depths: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]
seeds: [16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32,
        33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49]
boosted_trees: false
claims: [extra_unit_matters_most]
