# Zhang's Theorem 1 on real labels: the rows that bring a net's test error rate within 10 points of its training one.
name: real-labels
datasets:
  - {name: cancer, bundled: breast_cancer, outliers: keep, sizes: [25, 50, 100, 200, 280, all]}
  - {name: digits, bundled: digits, task: classification, outliers: keep, sizes: [25, 50, 100, 200, 400, 800, all]}
  - name: wine_red  # Cortez et al. 2009, CC BY 4.0
    openml: 44972
    url: https://raw.githubusercontent.com/zygmuntz/wine-quality/5896f43e4ef7f64ac83a8e85a93fcc03293c0347/winequality/winequality-red.csv
    sha256: 4a402cf041b025d4566d954c3b9ba8635a3a8a01e039005d97d6a710278cf05e
    target: quality
    task: classification
    outliers: keep
    sizes: [25, 50, 100, 200, 400, 800, all]
  - name: wine_white  # Cortez et al. 2009, CC BY 4.0
    openml: 44971
    url: https://raw.githubusercontent.com/zygmuntz/wine-quality/5896f43e4ef7f64ac83a8e85a93fcc03293c0347/winequality/winequality-white.csv
    sha256: 76c3f809815c17c07212622f776311faeb31e87610d52c26d87d6e361b169836
    target: quality
    task: classification
    outliers: keep
    sizes: [25, 50, 100, 200, 400, 800, 1600, 2400, all]
  - name: coast  # Pace and Barry 1997, as prepared by Aurélien Géron
    url: https://raw.githubusercontent.com/ageron/data/2ea73147454d2ff8c8a933913be4606f05b352ca/housing/housing.csv
    sha256: 2364609dc48bec7df3ba9dbb7041478e704ecddcee70ef1827ec3fc49d22c0cc
    target: ocean_proximity
    drop: [total_bedrooms]  # filling its gaps would be learned from the rows, which the theorem does not cover
    outliers: keep
    sizes: [25, 50, 100, 200, 400, 800, 1600, 3200, 6400, all]
generalisation_gap: 0.1
widths: [4, 16]
depths: [1]
seeds: 48
training: {select: last}  # so that no other rows help to choose the net
boosted_trees: false
