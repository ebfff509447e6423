# For training on the fused engines.
channels: [conda-forge]
dependencies:
  - python=3.11
  - filelock>=3.30
  - llvmlite>=0.45
  - numpy>=2.4.5
  - platformdirs>=4
  - pydantic>=2.11
