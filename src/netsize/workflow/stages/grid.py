"""The rules `baselines`, `aggregate` and `render` of a grid."""

from pathlib import Path

import pandas as pd

from netsize.config.schema import Study
from netsize.data.dataset import DatasetInfo, PreparedDataset
from netsize.grid.baselines import fit_baselines, tabulate_baseline_fits
from netsize.grid.job_output import read_job_output
from netsize.reporting.csv_tables import read_table, write_tables
from netsize.workflow.study_record import write_study_record


def evaluate_baselines(info_file: Path, boosted_trees: bool, baselines_file: Path) -> None:
    fits = fit_baselines(PreparedDataset.open(info_file), boosted_trees)
    tabulate_baseline_fits(fits).to_csv(baselines_file, index=False)


def aggregate_tables(
    study_json: str,
    info_files: list[Path],
    job_files: list[Path],
    baselines_files: list[Path],
    result_files: list[Path],
) -> None:
    """Write `result_files`: the tables, then the study record."""
    from netsize.grid.tables import build_tables  # scipy is slow to import

    study = Study.model_validate_json(study_json)
    baseline_errors = dict(zip(study.datasets_by_name, map(pd.read_csv, baselines_files), strict=True))
    job_outputs = map(read_job_output, job_files)
    tables = build_tables(study, _read_dataset_infos(study, info_files), job_outputs, baseline_errors)
    *table_files, record_file = result_files
    write_tables(table_files, tables)
    write_study_record(record_file, study_json, info_files, output_directory=info_files[0].parents[2])


def render_report(
    study_json: str, info_files: list[Path], table_files: list[Path], result_files: list[Path], cores: int
) -> None:
    from netsize.reporting.grid.report import write_report  # seaborn is slow to import

    study = Study.model_validate_json(study_json)
    tables = {path.stem: read_table(path) for path in table_files}
    staging_directory = result_files[-1].parents[1]
    write_report(study, _read_dataset_infos(study, info_files), tables, staging_directory, process_count=cores)


def _read_dataset_infos(study: Study, info_files: list[Path]) -> dict[str, DatasetInfo]:
    return dict(zip(study.datasets_by_name, map(DatasetInfo.read, info_files), strict=True))
