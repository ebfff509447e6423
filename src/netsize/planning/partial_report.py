"""A report on the nets that have finished so far."""

from pathlib import Path

import pandas as pd

from netsize.data.dataset import PreparedDataset
from netsize.exceptions import UserError
from netsize.grid.baselines import fit_baselines, tabulate_baseline_fits
from netsize.grid.job_output import build_job_output
from netsize.grid.tables import build_tables
from netsize.reporting.csv_tables import read_table, write_tables
from netsize.reporting.grid.report import write_report
from netsize.workflow.inventory import Inventory
from netsize.workflow.ownership import FileOwnership
from netsize.workflow.study_files import StudyFiles


def write_partial_report(inventory: Inventory) -> Path:
    """Write the report to partial/, where it cannot be mistaken for the final one, and return its path."""
    files = inventory.files
    labels, runs = build_job_output(inventory.grid_points, inventory.finished_runs)
    if not labels:
        raise UserError("no net has finished yet, so there is nothing to report. Try again later.")
    dataset_names = dict.fromkeys(label.dataset for label in labels)
    baseline_errors = {name: _load_baseline_errors(files, name) for name in dataset_names}
    study = files.study.model_copy(update={"claims": [], "published": None})  # no verdicts on incomplete results
    tables = build_tables(study, inventory.dataset_infos, [(labels, runs)], baseline_errors)

    directory = files.output_directory / "partial"
    ownership = FileOwnership(directory, study)
    ownership.claim_all_files()
    table_files = [directory / name for name in ownership.outputs_by_stage["tables"] if name.endswith(".csv")]
    write_tables(table_files, tables)
    tables |= {path.stem: read_table(path) for path in table_files}
    banner = f"Partial report: {len(runs):,} of {inventory.net_count:,} nets have finished. Every figure may change."
    write_report(study, inventory.dataset_infos, tables, directory, banner=banner)
    ownership.release_unwritten_files()
    return directory / "report.html"


def _load_baseline_errors(files: StudyFiles, name: str) -> pd.DataFrame:
    """Read the output of the rule `baselines`, or else fit the fast baselines now."""
    if files.get_baselines_file(name).exists():
        return pd.read_csv(files.get_baselines_file(name))
    info_file = files.get_info_file(name)
    if not info_file.exists():
        raise UserError(f"the study has changed since {name} was prepared. Start the run, and then try again.")
    return tabulate_baseline_fits(fit_baselines(PreparedDataset.open(info_file), boosted_trees=False))
