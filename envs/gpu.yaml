# For `engine: gpu`. torch is for nets that are too large for the kernel, and PyPI's build brings CUDA with it.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
      - filelock>=3.30
      - llvmlite>=0.45
      - numpy>=2.4.5
      - platformdirs>=4
      - pydantic>=2.11
      - torch>=2.11
      # For the experiments:
      - mpmath>=1.3
      - pandas>=2.3.3
      - pyarrow>=22
      - pyyaml>=6.0.3
      - scipy>=1.15
      - threadpoolctl>=3.5
