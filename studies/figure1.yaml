# Figure 1 of Liu & Wang (2024), in full: 117,000 nets of 2,000 epochs each.
name: figure1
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
job_per: [size, width]  # a job fills a GPU. On a cluster of CPUs, add depth
