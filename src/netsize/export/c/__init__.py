"""Export a model as a C source and header that map raw columns to predictions.

Read templates/, stages, layout, the modules of tables, and then source. The templates loop over tables of constants, so
the code barely grows with the net. For AVRs, a template reads a table only through NET_READ or NET_LOAD, and must work
with a 16-bit int. `integer_simulator` is the integer source in NumPy, and the tests require the same bits. After a
change to a template, refit `footprint` with `python -m benchmarks.deployment.footprints`.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from netsize.exceptions import UserError
from netsize.export.c.footprint import estimate_footprint
from netsize.export.c.integer_net import IntegerNet
from netsize.export.c.precision_search import MAX_ERROR_INCREASE, PrecisionResult, search_precision
from netsize.export.c.source import FILE_MARKER, Source
from netsize.export.c.tables import count_bytes
from netsize.export.export_model import ExportModel
from netsize.export.writing import write_exports


def export_c(model: ExportModel, path: Path, rows: tuple[np.ndarray, np.ndarray] | None) -> str:
    """Write the source to `path` and the header beside it, and return a summary for the user.

    `rows` is None for float arithmetic. For integer arithmetic it is (training rows, test rows), each of shape
    [row, column + target], with any target transform applied.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*\.c", path.name):
        raise UserError(
            f"{path.name!r} cannot name C functions. The file name must start with a letter, continue with letters, "
            "digits, _ or -, and end in .c, as in net.c."
        )
    prefix = "_".join(re.findall("[A-Za-z0-9]+", path.stem))
    header_path = path.with_suffix(".h")
    results = search_precision(model, *rows) if rows else []
    source = Source(model, results[-1].net if results else None)
    source_text, header_text = source.render(prefix, header_path.name)
    write_exports({path: source_text.encode(), header_path: header_text.encode()}, FILE_MARKER)
    lines = [f"Wrote {path} and {header_path}.", *_describe_sizes(source, prefix)]
    if results:
        lines += _describe_integer_errors(results, model.task.metric_label)
    if model.threshold:
        lines.append(f"{prefix}_predict_class returns {model.describe_threshold()}.")
    lines += _describe_float_steps(source, prefix)
    return "\n".join(lines)


def estimate_float_flash(model: ExportModel) -> dict[str, int]:
    """Return the bytes of flash that the float export takes with its code, by Cortex processor: "M0" and "M4"."""
    return {processor: sizes["flash"] for processor, sizes in estimate_footprint(Source(model)).items()}


def _describe_sizes(source: Source, prefix: str) -> Iterator[str]:
    yield f"The constants take {count_bytes(source.tables):,} bytes."
    for processor, sizes in estimate_footprint(source).items():
        yield f"Cortex-{processor}: about {sizes['flash']:,} bytes of flash and {sizes['RAM']:,} of RAM in all."
    yield (
        f"{prefix}_check tells whether a row is like the training rows. "
        f"Its constants take {count_bytes(source.range_tables):,} more bytes, if you call it."
    )


def _describe_integer_errors(results: list[PrecisionResult], metric_label: str) -> Iterator[str]:
    *rejected, selected = results
    for result in rejected:
        increase = result.error_increase
        change = f"by {increase:.1%}" if increase < 1 else f"{increase + 1:,.1f} times"
        yield f"{_describe_precision(result.net)} would raise the {metric_label} {change}, so they were widened."
    yield (
        f"With {_describe_precision(selected.net)}, the {metric_label} on {selected.row_count:,} rows is "
        f"{selected.error:.5g}, beside {selected.float_error:.5g} in floats ({selected.error_increase:+z.2%})."
    )
    if selected.error_increase > MAX_ERROR_INCREASE:
        yield "No integers are wider than these. For the error in floats, export without --int8."


def _describe_precision(net: IntegerNet) -> str:
    """Name the integers that a wider precision would widen. The weights of a sparse net never change."""
    if net.layout.sparse_layers:
        return f"{net.precision.sum_bits}-bit sums"
    return f"{net.precision.stored_bits}-bit weights"


def _describe_float_steps(source: Source, prefix: str) -> Iterator[str]:
    model = source.model
    steps = {model.preprocessor.columns[index].name: step for index, step in source.imprecise_columns.items()}
    steps |= {model.task.target_names[index]: step for index, step in source.imprecise_targets.items()}
    for name, step in steps.items():
        yield f"A float holds {name!r} only in steps of {step:.3g}. Call {prefix}_predict_double to keep its precision."
