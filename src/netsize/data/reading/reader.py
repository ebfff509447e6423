"""Read a file into a typed frame, in the format that its suffix names."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow.fs import LocalFileSystem
from pyarrow.parquet import read_metadata

from netsize.data.reading.column_names import build_name_matcher
from netsize.data.reading.csv_parser import RawTable, parse_lines, split_lines
from netsize.data.reading.file_formats import parse_arff, read_sheet, read_text
from netsize.data.reading.file_layout import FileLayout
from netsize.data.reading.hints import NO_HINTS, Hints
from netsize.data.reading.limits import check_size
from netsize.data.reading.type_inference import infer_column_types, type_columns
from netsize.exceptions import UserError

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
UNSUPPORTED_SUFFIX = re.compile(r"\.(jsonl?|xml|html|pkl|pickle|np[yz]|zip|bz2|xz|tar|dta|sas7bdat|sav|rds|rdata|mat)")


def read_table(path: Path, missing: Sequence[str | float] = (), hints: Hints = NO_HINTS) -> pd.DataFrame:
    """Read a table into float64, datetime64 and category columns with unique names.

    `missing` lists additional words or numbers that denote a missing value. `frame.attrs["notes"]` lists what was
    skipped or reinterpreted, and `frame.attrs["layout"]` is the layout that was used.
    """
    try:
        return _read_file(Path(path), missing, hints)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except MemoryError:
        raise UserError(f"There is not enough memory to read {path}. Use a sample of its rows, or Parquet.") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise UserError(f"{path} cannot be read: {reason}. Check the path, and that the file is complete.") from None


def _read_file(path: Path, missing: Sequence[str | float], hints: Hints) -> pd.DataFrame:
    check_size(byte_count=path.stat().st_size)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if UNSUPPORTED_SUFFIX.fullmatch(suffix):
        raise UserError(f"{suffix} files are not read. Save the table as CSV, Excel, Parquet or ARFF.")
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, missing, hints)
    if suffix == ".arff":
        return _read_arff(path, missing, hints)
    notes: list[str] = []
    if suffix in WORKBOOK_SUFFIXES:
        table = _parse_workbook(path, hints, notes)
    else:
        table = parse_lines(split_lines(read_text(path, notes)), hints.layout, hints, notes)
    return infer_column_types(table, missing, hints, notes)


def _parse_workbook(path: Path, hints: Hints, notes: list[str]) -> RawTable:
    text, sheet_name = read_sheet(path, hints.layout.sheet, notes)
    csv_layout = hints.layout.model_copy(update={"sheet": sheet_name, "separator": "comma", "quote": "double"})
    table = parse_lines(split_lines(text), csv_layout, hints, notes)
    return table._replace(layout=table.layout.model_copy(update={"separator": None, "quote": None}))


def _read_parquet(path: Path, missing: Sequence[str | float], hints: Hints) -> pd.DataFrame:
    metadata = read_metadata(path)
    check_size(row_count=metadata.num_rows, column_count=metadata.num_columns)
    # Arrow must open the file: a thread that holds a Python file object during shutdown may abort the process.
    return type_columns(pd.read_parquet(path.absolute(), filesystem=LocalFileSystem()), missing, hints)


def _read_arff(path: Path, missing: Sequence[str | float], hints: Hints) -> pd.DataFrame:
    """Return the typed frame. `frame.attrs["nominal"]` lists the targets whose classes the file declares."""
    notes: list[str] = []
    attributes = parse_arff(read_text(path, notes))
    check_size(row_count=len(attributes[0].cells), column_count=len(attributes))
    is_nominal_target = build_name_matcher(
        attribute.name for attribute in attributes if attribute.is_nominal and hints.may_be_classes(attribute.name)
    )
    columns = [pa.chunked_array([attribute.cells], pa.string()) for attribute in attributes]
    table = RawTable([attribute.name for attribute in attributes], columns, FileLayout(decimal="point"))
    arff_hints = replace(hints, is_labels=lambda name: is_nominal_target(name) or hints.is_labels(name))
    frame = infer_column_types(table, missing, arff_hints, notes)
    frame.attrs["nominal"] = list(filter(is_nominal_target, frame))
    return frame
