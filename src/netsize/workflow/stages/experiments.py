"""The rules `measure`, `aggregate` and `render` of a study with `experiments`."""

import json
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from netsize.config.schema import Study
from netsize.experiments.registry import (
    import_computation,
    import_report,
    parse_experiment_config,
    parse_experiment_configs,
)
from netsize.reporting.csv_tables import read_table, write_table, write_tables
from netsize.stats.metric_columns import Tables
from netsize.training.run_store import RunStore
from netsize.utils.hardware import get_processor_name
from netsize.workflow.dependency_tracking import record_dependencies
from netsize.workflow.stages.data import check_source_unchanged
from netsize.workflow.study_record import write_study_record

PROCESSOR_FILE = "processor.txt"


def run_experiment_job(spec_json: str, store_directory: str, job_directory: Path) -> None:
    """Run one value of `StudyFiles.experiment_jobs`, and write its raw tables to `job_directory`."""
    spec = json.loads(spec_json)
    config = parse_experiment_config(spec["name"], spec["config"])
    module = import_computation(spec["name"])
    with ExitStack() as stack:
        if any(spec["sources"]):
            stack.enter_context(record_dependencies(job_directory.parents[1], spec["version"]))
        tables = module.run_job(config, RunStore(Path(store_directory)), spec["engine"])
        for problem, source_digest in zip(getattr(config, "problems", []), spec["sources"], strict=True):
            check_source_unchanged(problem, source_digest)
    for kind, table in tables.items():
        write_table(job_directory / f"{spec['name']}-{kind}.csv", table)
    (job_directory / PROCESSOR_FILE).write_text(get_processor_name(), encoding="utf-8")


def aggregate_tables(study_json: str, job_directories: list[Path], result_files: list[Path]) -> None:
    """Write `result_files`: the tables, then the study record."""
    study = Study.model_validate_json(study_json)
    raw_files = [path for directory in job_directories for path in sorted(directory.glob("*.csv"))]
    raw_tables = _read_tables_by_experiment(raw_files)
    tables: Tables = {}
    for name, config in parse_experiment_configs(study).items():
        summaries = import_computation(name).summarize_trials(config, raw_tables[name], study.confidence)
        tables |= {f"{name}-{kind}": table for kind, table in summaries.items()}
    *table_files, record_file = result_files
    write_tables(table_files, tables)
    write_study_record(record_file, study_json, [], output_directory=job_directories[0].parents[2])


def render_report(
    study_json: str, job_directories: list[Path], table_files: list[Path], result_files: list[Path]
) -> None:
    from netsize.reporting.page import Page, write_page  # seaborn is slow to import

    study = Study.model_validate_json(study_json)
    tables_by_experiment = _read_tables_by_experiment(table_files)
    reports = [
        (import_report(name), config, tables_by_experiment[name])
        for name, config in parse_experiment_configs(study).items()
    ]
    is_exact = set(tables_by_experiment) == {"counting"}
    precision = "counts are exact" if is_exact else f"intervals are at {study.confidence:.0%}"
    processors = {(directory / PROCESSOR_FILE).read_text("utf-8") for directory in job_directories}
    page = Page(
        subtitle=f"theory against experiment · {precision}",
        answers=[module.build_summary(config, tables) for module, config, tables in reports],
        sections=(section for module, config, tables in reports for section in module.build_sections(config, tables)),
        method=[sentence for module, config, _ in reports for sentence in module.describe_method(config)],
        hardware="; ".join(sorted(processors)),
    )
    write_page(study, page, result_files[-1].parents[1])


def _read_tables_by_experiment(paths: list[Path]) -> dict[str, Tables]:
    """Return {experiment: {kind: table}} from files named EXPERIMENT-KIND.csv. Equal names are concatenated."""
    tables: dict[str, Tables] = defaultdict(dict)
    for stem in dict.fromkeys(path.stem for path in paths):
        name, kind = stem.split("-")
        tables[name][kind] = pd.concat([read_table(path) for path in paths if path.stem == stem], ignore_index=True)
    return tables
