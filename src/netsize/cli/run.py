"""`netsize run`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from netsize.cli import table_options
from netsize.cli.options import DEFAULT_STUDY_FILE, Overrides, open_study_file
from netsize.cli.table_options import create_objective_option, create_option
from netsize.exceptions import UserError
from netsize.workflow.cores import ALL_CORES, limit_cores_by_memory

if TYPE_CHECKING:
    from netsize.workflow.study_files import StudyFiles
    from netsize.workflow.table_run import TableRequest

YAML_SUFFIXES = (".yaml", ".yml")
STUDY_SUFFIXES = (*YAML_SUFFIXES, ".json")


def run(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="STUDY|TABLE", help="A study file, or a table.")] = DEFAULT_STUDY_FILE,
    target: Annotated[list[str] | None, create_option("COLUMN", "Column to predict. Repeatable.")] = None,
    task: Annotated[
        Literal["regression", "classification"] | None, create_option(None, "Default: inferred from the target.")
    ] = None,
    out: Annotated[Path | None, create_option("DIR", "Output directory. Default: results/TABLE-COLUMN.")] = None,
    drop: Annotated[list[str] | None, create_option("COLUMN", "Column to ignore. Repeatable.")] = None,
    categorical: Annotated[
        list[str] | None, create_option("COLUMN", "Column whose numbers are category codes. Repeatable.")
    ] = None,
    group: Annotated[str | None, create_option("COLUMN", "Group identifier. Test on held-out groups.")] = None,
    time: Annotated[str | None, create_option("COLUMN", "Date or number to order by. Test on the last rows.")] = None,
    missing: Annotated[
        list[str] | None, create_option("CODE", "Code for a missing value, such as -999. Repeatable.")
    ] = None,
    not_missing: Annotated[
        list[float] | None, create_option("NUMBER", "Valid value that resembles a missing-value code. Repeatable.")
    ] = None,
    outliers: Annotated[
        Literal["limit", "keep"] | None, create_option(None, "Clip or keep outlying inputs. Default: limit.")
    ] = None,
    duplicates: Annotated[
        str | None,
        create_option("MODE", "How to split identical rows: together, anywhere or auto (only copies stay together)."),
    ] = None,
    tolerance: Annotated[
        float | None, create_option("FRACTION", "Relative error tolerance for choosing a smaller model. Default: 0.02.")
    ] = None,
    max_bytes: Annotated[int | None, create_option("BYTES", "Save the best model of at most this size.")] = None,
    goal_rmse: Annotated[float | None, create_option("RMSE", "Estimate the rows needed for this error.")] = None,
    budget: Annotated[float | None, create_option("FACTOR", "Multiplier for the search's work. Default: 1.")] = None,
    teacher: Annotated[
        str | None, create_option("MODULE:FACTORY", "scikit-learn estimator to distill. Default: a built-in ensemble.")
    ] = None,
    loss: Annotated[
        str | None,
        create_objective_option(
            "NAME", "squared_error (default), absolute_error, huber, quantile, poisson, gamma or tweedie."
        ),
    ] = None,
    quantile: Annotated[float | None, create_objective_option("Q", "Level for --loss quantile. Default: 0.5.")] = None,
    target_transform: Annotated[
        Literal["log"] | None, create_objective_option(None, "Fit log(target), which minimizes relative errors.")
    ] = None,
    weight: Annotated[str | None, create_objective_option("COLUMN", "Column of sample weights.")] = None,
    threshold: Annotated[
        float | None, create_objective_option("P", "Predict the rarer of two classes from this probability.")
    ] = None,
    min_recall: Annotated[
        float | None, create_objective_option("R", "Set the threshold for this recall of the rarer class.")
    ] = None,
    dates: table_options.Dates = None,
    sheet: table_options.Sheet = None,
    separator: table_options.Separator = None,
    quote: table_options.Quote = None,
    decimal: table_options.Decimal = None,
    header_line: table_options.HeaderLine = None,
    skip_line: table_options.SkipLine = None,
    last_line: table_options.LastLine = None,
    cores: Annotated[
        int | None, typer.Option("--cores", "-c", min=1, metavar="N", help="Number of CPU cores to use.")
    ] = None,
    config: Overrides = None,
) -> None:
    """Find the smallest good net for a table's --target, or train the nets that a study still lacks.

    Arguments after `--` go to Snakemake, as in `netsize run study.yaml -- --profile slurm`.
    """
    dataset_options: dict[str, object] = {
        "loss": loss,
        "quantile": quantile,
        "target_transform": target_transform,
        "weight": weight,
        "categorical": categorical,
        "drop": drop,
        "group": group,
        "time": time,
        "missing": missing,
        "not_missing": not_missing,
        "dates": dates,
        "task": task,
        "outliers": outliers,
    }
    layout = table_options.build_layout_options(sheet, separator, quote, decimal, header_line, skip_line, last_line)
    answer_options = {
        "tolerance": tolerance,
        "max_bytes": max_bytes,
        "goal_rmse": goal_rmse,
        "teacher": teacher,
        "threshold": threshold,
        "min_recall": min_recall,
    }
    split_options = {"duplicates": duplicates}
    if not target:
        other_options = {"out": out, "budget": budget}
        _check_study_arguments(file, dataset_options | layout | answer_options | split_options | other_options)
        files = open_study_file(file, config)
        base_directory = file.parent if files.study.runs_in_file_directory else Path()
        _run_and_print_answer(files, cores or ALL_CORES, context.args, base_directory)
        return
    if config or file.suffix.lower() in YAML_SUFFIXES:
        raise UserError(
            "--target goes with a table, and --config with a study. Write `netsize run TABLE --target COLUMN`."
        )
    from netsize.workflow.table_run import TableRequest, get_default_output_directory, parse_target

    parsed_target = parse_target(target)
    request = TableRequest(
        table_file=file,
        target=parsed_target,
        output_directory=out or get_default_output_directory(file, parsed_target, sheet),
        dataset_options=dataset_options | {"layout": layout or None},
        answer_options=answer_options,
        budget=1.0 if budget is None else budget,
        split_options=split_options,
    )
    _run_table(request, cores, context.args)


def _check_study_arguments(file: Path, table_only_options: dict[str, object]) -> None:
    """Raise UserError if `file` is not a study, or if any of `table_only_options` is given."""
    if file.suffix.lower() not in STUDY_SUFFIXES:
        raise UserError(f"add --target COLUMN, to say which column of {file} to predict. A study's name ends in .yaml.")
    for name, value in table_only_options.items():
        if value not in (None, []):
            raise UserError(f"--{name.replace('_', '-')} goes with a table and --target. Edit {file} instead.")


def _run_table(request: "TableRequest", cores: int | None, snakemake_arguments: list[str]) -> None:
    from netsize.data.audit import SuspectedMissingCodeError
    from netsize.workflow.table_run import DATASET_NAME, prepare_table_run

    if snakemake_arguments and not snakemake_arguments[0].startswith("-") and "--" not in sys.argv:
        raise UserError(
            f"{snakemake_arguments[0]!r} belongs to no option. "
            "Repeat an option for each value, and quote names with spaces."
        )
    try:
        files = prepare_table_run(request)
    except SuspectedMissingCodeError as error:
        raise UserError(
            f"{error.cause}\n"
            f"If it is a code:\n  {_format_command_with('--missing', error.code)}\n"
            f"If it is a real value:\n  {_format_command_with('--not-missing', error.code)}"
        ) from None
    cores = cores or limit_cores_by_memory(files.get_info_file(DATASET_NAME))
    _run_and_print_answer(files, cores, snakemake_arguments, base_directory=Path())


def _format_command_with(option: str, value: str) -> str:
    """Return the current command line, with `option` and `value` added before any Snakemake arguments."""
    arguments = ["netsize", *sys.argv[1:]]
    index = arguments.index("--") if "--" in arguments else len(arguments)
    return shlex.join([*arguments[:index], option, value, *arguments[index:]])


def _run_and_print_answer(
    files: "StudyFiles", cores: int, snakemake_arguments: list[str], base_directory: Path
) -> None:
    """`base_directory` is the current working directory, relative to the one in which the command started."""
    from netsize.workflow.manifest import SNAKEMAKE_LOG
    from netsize.workflow.progress import run_with_progress

    for notice in files.study.list_notices():
        typer.echo(notice, err=True)
    run_with_progress(files, cores, snakemake_arguments)
    if not files.is_finished:  # Snakemake built only a part, as with --dry-run
        typer.echo((files.output_directory / SNAKEMAKE_LOG).read_text("utf-8", "replace"))
        return
    typer.echo((files.output_directory / "answer.txt").read_text("utf-8"))
    displayed_directory = base_directory / files.output_directory
    typer.echo(f"The report is {displayed_directory / 'report.html'}")
    if files.study.answer:
        typer.echo(f"To use the net: netsize predict {shlex.quote(str(displayed_directory))} NEW_TABLE")
