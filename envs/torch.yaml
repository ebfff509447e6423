# For `engine: torch`, and for optimizers that are not built in.
channels: [conda-forge]
dependencies:
  - python=3.11
  - filelock>=3.30
  - llvmlite>=0.45
  - numpy>=2.4.5
  - platformdirs>=4
  - pydantic>=2.11
  - pytorch-cpu>=2.11
  # For the experiments, a table's search and lm:
  - mpmath>=1.3
  - pandas>=2.3.3
  - pyarrow>=22
  - pyyaml>=6.0.3
  - scikit-learn>=1.7
  - scipy>=1.15
  - threadpoolctl>=3.5
