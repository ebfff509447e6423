# The two tables on which Table 3 differs most, under other readings of the paper's protocol.
name: table3-causes
protocol: paper
recipes:
  minmax: {}                                          # as in table3.yaml
  unscaled: {scaling: none}
  standardised: {scaling: standard}                   # the target too
  half_loss: {learning_rate: 0.05, weight_decay: 0.002}  # the same as halving the squared error
  decay_every_1: {step_every: 1}                      # the paper's rate falls every 10 epochs
  decay_every_3: {step_every: 3}
  decay_every_20: {step_every: 20}
  decay_every_40: {step_every: 40}
widths: [d+1, 1.5d, 3d]
depths: [1, 2, 3, 4, 5]
seeds: 16
boosted_trees: false
datasets:
  - name: delta_ailerons  # Rui Camacho, via Luis Torgo's collection. OpenML has only a binarised version.
    url: https://raw.githubusercontent.com/genyang/datasets/9cf25ea6e5b376a5a2a98092cb6ab8b03f05adcf/delta_ailerons.arff
    sha256: 63eb2f1546404eab8edd6ea2855bad832a35fec01d5600044b2821871fcf9351
    content_sha256: c3c44e36626834999bbaa34e550a0aa41c2d9ee88b4e2f3cb7aac3c280fc547a
    target: class
  - name: bank8fm  # DELVE, via Luis Torgo's collection. The paper uses 4,499 of its 8,192 rows.
    openml: 572
    url: https://raw.githubusercontent.com/paobranco/Imbalanced-Regression-DataSets/db9f4d2d7dfccaf4165374cb5da6a389aa16d070/CSV_data/bank8FM.csv
    sha256: 7edd52db4f5d8ca13221c6872f12e3624c38c327993c5655af71d23d844aa8f2
    content_sha256: d219de909bb666e1608b474a1a640008bcd8d191c4d322f214ab0893ab8cbaa7
    target: rej
    first_rows: 4499
published:
  source: Liu & Wang (2024), Table 3
  seeds: 10
  rmse:  # [mean, standard deviation]
    delta_ailerons:
      d: [3.0029e-4, 0.1608e-4]
      d+1: [2.9559e-4, 0.0961e-4]
      1.5d: [2.8490e-4, 0.2950e-4]
      3d: [2.9062e-4, 0.2688e-4]
      5d: [2.9765e-4, 0.2937e-4]
    bank8fm:
      d: [4.6527e-2, 3.5837e-2]
      d+1: [3.5052e-2, 0.2346e-2]
      1.5d: [3.5966e-2, 0.1927e-2]
      3d: [3.8827e-2, 0.2637e-2]
      5d: [3.8416e-2, 0.1718e-2]
