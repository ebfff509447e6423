# Table 3 of Liu & Wang (2024), in full: 1,250 nets of 2,000 epochs each.
name: table3
protocol: paper
datasets:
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
widths: [d, d+1, 1.5d, 3d, 5d]
depths: [1, 2, 3, 4, 5]
seeds: 10
claims: [extra_unit_helps, near_best]

# The paper leaves these two open, so they are our choices.
rounding: up
training: {scaling: minmax}

published:
  source: Liu & Wang (2024), Table 3
  seeds: 10
  rmse:  # [mean, standard deviation]
    wine_red:
      d: [0.6374, 0.0497]
      d+1: [0.6186, 0.0176]
      1.5d: [0.6181, 0.0173]
      3d: [0.6180, 0.0183]
      5d: [0.6338, 0.0484]
    wine_white:
      d: [0.7921, 0.0690]
      d+1: [0.7613, 0.0360]
      1.5d: [0.7457, 0.0278]
      3d: [0.7545, 0.0524]
      5d: [0.7363, 0.0366]
    delta_ailerons:
      d: [3.0029e-4, 0.1608e-4]
      d+1: [2.9559e-4, 0.0961e-4]
      1.5d: [2.8490e-4, 0.2950e-4]
      3d: [2.9062e-4, 0.2688e-4]
      5d: [2.9765e-4, 0.2937e-4]
    delta_elevators:
      d: [2.2700e-3, 0.1557e-3]
      d+1: [2.1472e-3, 0.3150e-3]
      1.5d: [2.0574e-3, 0.3859e-3]
      3d: [2.2118e-3, 0.2644e-3]
      5d: [2.2480e-3, 0.2434e-3]
    bank8fm:
      d: [4.6527e-2, 3.5837e-2]
      d+1: [3.5052e-2, 0.2346e-2]
      1.5d: [3.5966e-2, 0.1927e-2]
      3d: [3.8827e-2, 0.2637e-2]
      5d: [3.8416e-2, 0.1718e-2]
