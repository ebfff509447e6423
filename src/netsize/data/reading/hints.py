"""The caller's prior knowledge of a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from netsize.data.reading.column_format import ColumnFormat
from netsize.data.reading.file_layout import FileLayout


@dataclass(frozen=True)
class Hints:
    """Options of `read_table` and `type_columns`. All callables but `infer_column_names` take a column's name."""

    dates: str | None = None  # day-first or month-first, for ambiguous dates
    is_unused: Callable[[str], bool] = lambda name: False  # the column's cells never raise an error
    is_labels: Callable[[str], bool] = lambda name: False  # the column is categorical, whatever its cells are
    may_be_classes: Callable[[str], bool] = lambda name: False  # categorical if it has two values or is declared so
    keep_empty_rows: bool = False
    layout: FileLayout = field(default_factory=FileLayout)
    names: Sequence[str] = ()  # that the header is expected to have
    get_training_format: Callable[[str], ColumnFormat] = lambda name: ColumnFormat()
    get_training_categories: Callable[[str], Sequence[str] | None] = lambda name: None
    # For a file without a header. The argument tells for each column whether it has any value.
    infer_column_names: Callable[[list[bool]], list[str]] | None = None
    index_by_line: bool = False  # index the frame by the file's line numbers


NO_HINTS = Hints()
