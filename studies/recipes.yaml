# Past the paper: widths d and d+1 under three recipes, on the same rows.
# Validation rows choose the epoch and depth, so summary.csv shows the honest error beside the oracle's.
name: recipes
protocol: paper
split: {validation: 0.16}
recipes:
  paper: {}
  paper_alive: {init: active}  # the paper's training, from a start at which no unit is dead
  standard:                    # the standard protocol's training
    {optimizer: adamw, learning_rate: 0.01, weight_decay: 0.03, batch_size: 32, steps: 12000,
     schedule: cosine, patience: 0.1, init: active, scaling: standard}
widths: [d, d+1]
depths: [1, 2, 3, 4, 5, 7, 9, 11, 13]
seeds: 16
claims: [extra_unit_helps]
datasets:
  - {name: wendland, function: wendland, inputs: 3, noise: [0.1, 0.5], sizes: [3000]}
  - name: wine_red  # Cortez et al. 2009, CC BY 4.0
    openml: 44972
    url: https://raw.githubusercontent.com/zygmuntz/wine-quality/5896f43e4ef7f64ac83a8e85a93fcc03293c0347/winequality/winequality-red.csv
    sha256: 4a402cf041b025d4566d954c3b9ba8635a3a8a01e039005d97d6a710278cf05e
    content_sha256: d4f6a6d672e0ee31d41fdd93b4b58985b45a31f2f971499c18137c42229278ac
    target: quality
  - name: wine_white  # Cortez et al. 2009, CC BY 4.0
    openml: 44971
    url: https://raw.githubusercontent.com/zygmuntz/wine-quality/5896f43e4ef7f64ac83a8e85a93fcc03293c0347/winequality/winequality-white.csv
    sha256: 76c3f809815c17c07212622f776311faeb31e87610d52c26d87d6e361b169836
    content_sha256: 8cc6071e55becf6ae84cdad82ef0b43ede7f74e6d85599fa8098d98b15f47b9d
    target: quality
  - name: delta_ailerons  # Rui Camacho, via Luis Torgo's collection. OpenML has only a binarised version.
    url: https://raw.githubusercontent.com/genyang/datasets/9cf25ea6e5b376a5a2a98092cb6ab8b03f05adcf/delta_ailerons.arff
    sha256: 63eb2f1546404eab8edd6ea2855bad832a35fec01d5600044b2821871fcf9351
    content_sha256: c3c44e36626834999bbaa34e550a0aa41c2d9ee88b4e2f3cb7aac3c280fc547a
    target: class
  - name: delta_elevators  # Rui Camacho, via Luis Torgo's collection
    openml: 198
    url: https://raw.githubusercontent.com/genyang/datasets/9cf25ea6e5b376a5a2a98092cb6ab8b03f05adcf/delta_elevators.arff
    sha256: 2759f67da14dc5853bcf0ab16651c79957b7ea4299a44fd99237a040153e1bcf
    content_sha256: d9cb6f2bc5c4f4123ae24e796103a8a503b614c3270555098c099e2a877d1b37
    target: [Se, class]
  - name: bank8fm  # DELVE, via Luis Torgo's collection. The paper uses 4,499 of its 8,192 rows.
    openml: 572
    url: https://raw.githubusercontent.com/paobranco/Imbalanced-Regression-DataSets/db9f4d2d7dfccaf4165374cb5da6a389aa16d070/CSV_data/bank8FM.csv
    sha256: 7edd52db4f5d8ca13221c6872f12e3624c38c327993c5655af71d23d844aa8f2
    content_sha256: d219de909bb666e1608b474a1a640008bcd8d191c4d322f214ab0893ab8cbaa7
    target: rej
    first_rows: 4499
