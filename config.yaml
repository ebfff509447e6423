# A netsize study. Copy this file as a start for your own, and run that with
#   netsize run my_study.yaml      or      snakemake --cores 8 --configfile my_study.yaml
# Only `name` and `datasets` are required. docs/study.md lists every key.

name: default                # results go to results/default/

datasets:
  # Liu & Wang's function on the unit cube. Training targets get noise; test targets do not.
  # Also built in: bowl, sine, kink, friedman, checkerboard. Your own is `function: my_module:f`.
  - {name: bump, function: wendland, inputs: 3, noise: 0.1, sizes: [125, 500, 2000, 8000]}

  # 442 patients (Efron et al. 2004). scikit-learn bundles the table, so this needs no network.
  - {name: diabetes, bundled: diabetes, sizes: [70, 140, all]}

  # Your own table, or a download:
  # - {name: mine, path: data/mine.csv, target: price}
  # - {name: loads, path: data/loads.csv, targets: [heating, cooling]}
  # - {name: cancer, bundled: breast_cancer}      # labels, or two values, mean classification
  # - {name: wine_red, openml: 44972, target: quality}
  # - {name: other, url: "https://example.org/other.csv", sha256: ..., target: y}

# sizes: [250, 1000]         # rows to fit on, for datasets without their own; a table's default is `all`
widths: [d, d+1, 32]         # d is the number of inputs; 1.5d, sqrt(n) and [16, 2, 16] work too
depths: [1, 2, 4]            # hidden layers
seeds: 16                    # each seed has its own split and starting weights

# standard: the epoch, depth and learning rate are chosen on validation rows.
# paper: Liu & Wang's procedure, which chooses on the test rows and is labelled "oracle".
protocol: standard

# Overrides the protocol's settings key by key.
# training:
#   optimizer: adamw         # or sgd, or any torch optimizer as module:Class
#   learning_rate: 0.01      # given a list, each net keeps its best on the validation rows
#   activation: relu         # or leaky_relu, tanh, silu, gelu
#   skip: false              # true adds each hidden layer's input to its output
#   batch_size: 32
#   steps: 12000             # or `epochs: 200`

# Any key of training or of a dataset as one more axis of the grid.
# sweep: {weight_decay: [0, 0.03, 0.3]}

# How nets are grouped into jobs. It never changes a result. [dataset, width, depth, seed] gives one job per net.
job_per: auto

engine: auto                 # cores and GPUs together; or cpu, gpu, or torch (the slow, readable reference)
# mirror: downloads          # a folder that holds the downloads already, matched by sha256
