# For baselines, tables, figures and the report, for a table's search, for lm, and for the experiments.
channels: [conda-forge]
dependencies:
  - python=3.11
  - filelock>=3.30
  - jinja2>=3.1.6
  - llvmlite>=0.45
  - matplotlib-base>=3.9
  - mpmath>=1.3
  - numpy>=2.4.5
  - pandas>=2.3.3
  - platformdirs>=4
  - pyarrow>=22
  - pydantic>=2.11
  - pyyaml>=6.0.3
  - scikit-learn>=1.7
  - scipy>=1.15
  - seaborn-base>=0.13
  - tabulate>=0.9
  - threadpoolctl>=3.5
