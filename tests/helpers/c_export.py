"""Write a C export, compile it for this machine, and call it from Python."""

import ctypes
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from helpers.random_models import generate_export_model

from netsize.export.c.fixed_point import PRECISIONS
from netsize.export.c.integer_net import IntegerNet
from netsize.export.c.source import Source
from netsize.model import Model

DTYPES = {"": np.float32, "_double": np.float64, "_integer": np.int32}  # by the suffix of a function's name
STRICT_FLAGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Wdouble-promotion", "-Werror"]
SANITIZER_FLAGS = ["-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]


def build_source(model: Model, values: np.ndarray, precision: int | None) -> Source:
    """`precision` is an index into PRECISIONS, or None for floats. Integers are calibrated on values[row, column]."""
    export_model = model.build_export_model()
    integer_net = None if precision is None else IntegerNet(export_model, values, PRECISIONS[precision])
    return Source(export_model, integer_net)


def generate_model_and_values(seed: int, kinds: list[str] | None = None, **options: Any) -> tuple[Model, np.ndarray]:
    """Return the model of `generate_export_model`, and its values[row, column] without the targets."""
    model, rows = generate_export_model(seed, kinds, **options)
    return model, model.task.label_rows(rows).features


def generate_source(seed: int, precision: int | None, **options: Any) -> Source:
    return build_source(*generate_model_and_values(seed, **options), precision)


def write_source(source: Source, directory: Path) -> Path:
    """Write net.c and net.h, and return the path of net.c."""
    source_text, header_text = source.render("net", "net.h")
    (directory / "net.h").write_text(header_text)
    (directory / "net.c").write_text(source_text)
    return directory / "net.c"


class CompiledNet:
    def __init__(self, source_path: Path, output_count: int, *flags: str) -> None:
        library_path = source_path.with_suffix(".so")
        command = ["gcc", "-std=c99", "-shared", "-fPIC", source_path, *flags, "-lm", "-o", library_path]
        subprocess.run(command, check=True)
        self.library = ctypes.CDLL(library_path)
        self.output_count = output_count

    def predict(self, rows: np.ndarray, suffix: str = "") -> np.ndarray:
        """Return the outputs[row, output] of net_predict<suffix>."""
        predict = getattr(self.library, f"net_predict{suffix}")
        outputs = np.empty((len(rows), self.output_count), DTYPES[suffix])
        for row, row_outputs in zip(np.ascontiguousarray(rows, DTYPES[suffix]), outputs, strict=True):
            predict(row.ctypes, row_outputs.ctypes)
        return outputs

    def predict_batch(self, rows: np.ndarray) -> np.ndarray:
        """Return the outputs[row, output] of net_predict_batch."""
        rows = np.ascontiguousarray(rows, np.float32)
        outputs = np.empty((len(rows), self.output_count), np.float32)
        self.library.net_predict_batch(rows.ctypes, outputs.ctypes, ctypes.c_size_t(len(rows)))
        return outputs

    def check_range(self, rows: np.ndarray, suffix: str = "") -> np.ndarray:
        """Return the result of net_check<suffix> for each row."""
        check = getattr(self.library, f"net_check{suffix}")
        return np.array([check(row.ctypes) for row in np.ascontiguousarray(rows, DTYPES[suffix])])


def compile_strictly(source_path: Path, output_count: int) -> CompiledNet:
    """Compile with the self-check. Any warning is an error, and undefined behaviour traps."""
    return CompiledNet(source_path, output_count, "-O1", "-DNET_SELF_CHECK", *STRICT_FLAGS, *SANITIZER_FLAGS)


def compile_source(source: Source, directory: Path) -> CompiledNet:
    return compile_strictly(write_source(source, directory), source.model.architecture.output_count)
