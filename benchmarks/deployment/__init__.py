"""The errors, sizes and speeds of exported models, compared with other libraries."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))  # for `helpers`, with the compiler and model helpers
