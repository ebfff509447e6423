# The part of Figure 1 that docs/paper.md reports: all of widths 3 and 4, and width 30 at five sizes.
name: figure1-part
protocol: paper
datasets:
  - {name: wendland, function: wendland, inputs: 3, noise: [0.1, 0.5, 0.7071067811865476]}
sizes: [500, 1000, 1500, 2000, 2500, 3000, 3500, 4000, 4500, 5000,
        5500, 6000, 6500, 7000, 7500, 8000, 8500, 9000, 9500, 10000]
widths: [d, d+1, 10d]
depths: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]
seeds: 50
boosted_trees: false  # 3,000 fits; studies/recipes.yaml has this baseline
claims: [error_falls, extra_unit_helps, extra_unit_matters_most]
thin: {10d: {sizes: [500, 1000, 2000, 4000, 8000]}}
