"""`netsize export`."""

from pathlib import Path
from typing import Annotated

import typer

from netsize.cli.predict import ResultsArgument
from netsize.exceptions import UserError


def export(
    results: ResultsArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write, such as net.c or net.onnx.")],
    int8: Annotated[bool, typer.Option("--int8", help="For C: 8-bit weights, and integer arithmetic.")] = False,
    rows: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="For --int8: rows with targets. Default: the study's rows.")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="For ONNX: take raw columns, as C always does.")] = False,
) -> None:
    """Write the chosen net as a C source with its header, or as ONNX."""
    from netsize.export.c import export_c
    from netsize.model import Model

    if file.suffix not in (".c", ".onnx"):
        raise UserError(f"{file} ends neither in .c nor in .onnx. Name the file to write, such as net.c.")
    if int8 and file.suffix != ".c":
        raise UserError("--int8 is for C. Name a file such as net.c.")
    if rows and not int8:
        raise UserError("--rows is for --int8. Add that, or leave out the rows.")
    model = Model.load(results)
    if file.suffix == ".onnx":
        typer.echo(model.to_onnx(file, raw=raw))
    elif int8 and not rows:
        from netsize.results import load_train_and_test_rows

        results_directory = results if results.is_dir() else results.parent
        train_and_test_rows = load_train_and_test_rows(results_directory, model)
        typer.echo(export_c(model.build_export_model(), file, train_and_test_rows))
        typer.echo("Those are the test rows. The saved net was fitted on them too, so compare only the two errors.")
    else:
        typer.echo(model.to_c(file, int8=int8, rows=rows))
