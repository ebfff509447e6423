"""`netsize layout`."""

from pathlib import Path
from typing import Annotated

import typer

from netsize.cli import table_options


def layout(
    path: Annotated[Path, typer.Argument(metavar="TABLE", help="A table file.")],
    target: Annotated[str | None, table_options.create_option("COLUMN", "A column name in the header.")] = None,
    dates: table_options.Dates = None,
    sheet: table_options.Sheet = None,
    separator: table_options.Separator = None,
    quote: table_options.Quote = None,
    decimal: table_options.Decimal = None,
    header_line: table_options.HeaderLine = None,
    skip_line: table_options.SkipLine = None,
    last_line: table_options.LastLine = None,
) -> None:
    """Show how a table is read: its layout in study syntax, its first and last rows, and the skipped lines."""
    from netsize.data.reading import Hints, read_table
    from netsize.data.reading.file_layout import parse_layout

    options = table_options.build_layout_options(sheet, separator, quote, decimal, header_line, skip_line, last_line)
    hints = Hints(dates, layout=parse_layout(options), names=[target] if target else [], index_by_line=True)
    frame = read_table(path, hints=hints)
    typer.echo(f"layout: {frame.attrs.get('layout', '{}')}\n{len(frame):,} rows of {len(frame.columns):,} columns")
    typer.echo(frame.rename_axis(columns=frame.attrs["numbering"]).to_string(max_rows=6, max_cols=40))
    for note in frame.attrs["notes"]:
        typer.echo(note)
