"""The rule `train`. It imports little, since a study may have thousands of these jobs."""

import json
from pathlib import Path

from netsize.data.dataset import PreparedDataset
from netsize.exceptions import UserError
from netsize.grid.job_output import build_job_output, write_job_output
from netsize.grid.points import Grid
from netsize.grid.slices import GridSlice
from netsize.nn.training_config import TrainingConfig
from netsize.training.job import Job
from netsize.training.run_config import RunConfig
from netsize.training.run_store import RunStore


def run_training_job(spec_json: str, store_directory: str, job_file: Path) -> None:
    """Train the runs of `spec_json`, a result of `StudyFiles.serialize_job_spec`, that are not in the store."""
    spec = json.loads(spec_json)
    datasets = {name: PreparedDataset.open(Path(path)) for name, path in spec["info_files"].items()}
    run_configs = {}
    for dataset_name, recipe, options, expected_key in spec["run_configs"]:
        run_config = RunConfig.from_training_config(TrainingConfig(**options), spec["engine"])
        if run_config.key != expected_key:
            raise UserError("netsize or your optimizer changed during the run. Run again.")
        run_configs[dataset_name, recipe] = run_config
    infos = {name: dataset.info for name, dataset in datasets.items()}
    grid = Grid(infos, run_configs, spec["rounding"], spec["keep_weights"], datasets)
    points = list(grid.iter_points(GridSlice(*fields) for fields in spec["slices"]))
    finished_runs = Job([point.run_set for point in points], RunStore(Path(store_directory))).run()
    write_job_output(job_file, *build_job_output(points, finished_runs))
