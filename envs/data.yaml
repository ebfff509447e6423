# For fetching, generating and reading. Add what your own function imports.
channels: [conda-forge]
dependencies:
  - python=3.11
  - beautifulsoup4>=4.13.1
  - filelock>=3.30
  - numpy>=2.4.5
  - pandas>=2.3.3
  - platformdirs>=4
  - pooch>=1.8
  - pyarrow>=22
  - pydantic>=2.11
  - pyyaml>=6.0.3
  - requests>=2.33
  - scikit-learn>=1.7
  - scipy>=1.15
  - pip
  - pip:
      - clevercsv>=0.8
      - liac-arff>=2.5
      - openml>=0.15.1  # conda-forge's build wants NumPy 1
      - python-calamine>=0.12
