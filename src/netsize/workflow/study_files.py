"""The files that a study needs, and the specification of the job that builds each.

Every intermediate file is named by a hash of everything that determines its content, including netsize's source. The
tables and the report are built in staging directories named that way, and then published under their plain names, with
a marker of the same name. So Snakemake sees any change as a missing file, even without its own metadata.
"""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from netsize.config.schema import AnswerConfig, Study
from netsize.config.teacher import compute_teacher_digest
from netsize.data.config import DatasetConfig, add_dataset_context
from netsize.data.synthetic import hash_user_code
from netsize.exceptions import UserError
from netsize.experiments.registry import parse_experiment_configs
from netsize.grid.jobs import group_into_jobs
from netsize.grid.slices import GridSlice
from netsize.training.run_config import RunConfig
from netsize.training.run_store import RunStore
from netsize.utils.hashing import compute_digest, compute_file_sha256, compute_package_digest
from netsize.workflow.dependency_tracking import get_current_version
from netsize.workflow.outputs import get_outputs_by_stage

RESULT_STAGES = ("tables", "report")


class StudyFiles:
    def __init__(self, study: Study, prefix: Path = Path()) -> None:
        """`prefix` is prepended to the study's output directory, as a Snakemake module's prefix is."""
        self.study = study
        self.output_directory = prefix / study.output_directory
        self.work_directory = self.output_directory / "work"
        self.log_directory = self.output_directory / "logs"
        self.store = RunStore(self.output_directory / "store")
        self.output_captions = get_outputs_by_stage(study)
        self.run_configs = {
            (name, recipe): RunConfig.from_training_config(study.get_training_config(dataset, recipe), study.engine)
            for name, dataset in study.datasets_by_name.items()
            for recipe in study.recipe_names
        }

    @property
    def working_directory(self) -> Path:
        """The directory that the paths in the study are relative to."""
        return self.output_directory if self.study.runs_in_file_directory else Path()

    # Datasets

    @cached_property
    def dataset_specs(self) -> dict[str, dict[str, Any]]:
        """The arguments for preparing each dataset, by dataset name."""
        specs = {}
        for name, dataset in self.study.datasets_by_name.items():
            sizes = sorted(self.study.get_sizes(dataset), key=str)
            specs[name] = {"sizes": sizes, "seeds": self.study.seeds, **self._row_specs[name]}
        return specs

    @cached_property
    def _row_specs(self) -> dict[str, dict[str, Any]]:
        """Everything that determines a dataset's rows for a given size and seed, by dataset name."""
        return {
            name: self._add_version(
                {
                    "dataset": dataset.model_dump(mode="json", exclude_unset=True, exclude={"sizes"}),
                    "split": self.study.split.model_dump(),
                    "source": compute_dataset_source_digest(dataset),
                }
            )
            for name, dataset in self.study.datasets_by_name.items()
        }

    @cached_property
    def dataset_ids(self) -> dict[str, str]:
        """NAME-HASH-HASH by dataset name. The first hash does not depend on the sizes and seeds."""
        return {
            name: f"{name}-{_compute_short_digest(self._row_specs[name])}-{_compute_short_digest(spec)}"
            for name, spec in self.dataset_specs.items()
        }

    @cached_property
    def dataset_by_id(self) -> dict[str, DatasetConfig]:
        return {dataset_id: self.study.datasets_by_name[name] for name, dataset_id in self.dataset_ids.items()}

    def serialize_dataset_spec(self, name: str) -> str:
        return json.dumps(self.dataset_specs[name], sort_keys=True)

    def get_info_file(self, name: str) -> Path:
        """Return the JSON file of the prepared dataset `name`. Its arrays are beside it."""
        subdirectory = "generated" if self.study.datasets_by_name[name].function else "read"
        return self.work_directory / subdirectory / f"{self.dataset_ids[name]}.json"

    def get_download_id(self, dataset: DatasetConfig) -> str:
        options = dataset.model_dump(mode="json", exclude={"name", "sizes"})
        return f"{dataset.name}-{_compute_short_digest(options, compute_package_digest())}"

    def get_download_file(self, dataset: DatasetConfig) -> Path:
        return self.work_directory / "downloads" / f"{self.get_download_id(dataset)}.parquet"

    def serialize_check_spec(self) -> str:
        """Return the keys of the study that the rule `check` reads."""
        required_keys = {"name", "datasets", "sweep", "widths", "depths", "rounding", "thin"}
        required_keys |= {"protocol", "training", "recipes"}
        return self.study.to_json(*Study.model_fields.keys() - required_keys)

    # Jobs

    @cached_property
    def baselines_id(self) -> str:
        return _compute_short_digest(self.study.boosted_trees)

    def get_baselines_file(self, name: str) -> Path:
        return self.work_directory / "baselines" / f"{self.dataset_ids[name]}-{self.baselines_id}.csv"

    @cached_property
    def search_file(self) -> Path:
        """The stored search of a table. It depends on the teacher, but not on the other keys of `answer`."""
        search_keys = json.loads(self.serialize_study_spec("tables")) | {"answer": {}}
        run_config_keys = [config.key for config in self.run_configs.values()]  # they cover a user's optimizer code
        teacher_digest = compute_teacher_digest(self.study.answer or AnswerConfig())
        digest = _compute_short_digest(search_keys, self.dataset_ids, run_config_keys, teacher_digest)
        return self.work_directory / "search" / f"found-{digest}.json"

    @cached_property
    def jobs(self) -> dict[str, list[GridSlice]]:
        """The runs of each training job, by job id (NAME-HASH)."""
        if self.study.answer:
            return {}
        dependencies = {
            (dataset, recipe): [self.dataset_ids[dataset], *config.accepted_keys]
            for (dataset, recipe), config in self.run_configs.items()
        }
        jobs = {}
        for name, slices in group_into_jobs(self.study).items():
            job_dependencies = [dependencies[grid_slice.dataset, grid_slice.recipe] for grid_slice in slices]
            jobs[f"{name}-{_compute_short_digest(slices, job_dependencies, self.study.rounding)}"] = slices
        return jobs

    def get_job_file(self, job_id: str) -> Path:
        return self.work_directory / "jobs" / f"{job_id}.npz"

    def get_job_info_files(self, job_id: str) -> dict[str, Path]:
        return {grid_slice.dataset: self.get_info_file(grid_slice.dataset) for grid_slice in self.jobs[job_id]}

    def serialize_job_spec(self, job_id: str) -> str:
        slices = self.jobs[job_id]
        run_configs = []
        for dataset, recipe in dict.fromkeys((grid_slice.dataset, grid_slice.recipe) for grid_slice in slices):
            config = self.run_configs[dataset, recipe]
            run_configs.append((dataset, recipe, config.training_config.model_dump(mode="json"), config.key))
        spec = {
            "slices": slices,
            "info_files": {name: str(path) for name, path in self.get_job_info_files(job_id).items()},
            "run_configs": run_configs,
            "keep_weights": self.study.keep_weights,
            "engine": self.study.engine,
            "rounding": self.study.rounding,
        }
        return json.dumps(spec, sort_keys=True)

    @cached_property
    def experiment_jobs(self) -> dict[str, dict[str, Any]]:
        """The specification of each experiment job, by job id (EXPERIMENT-HASH)."""
        jobs = {}
        for name, experiment in parse_experiment_configs(self.study).items():
            for config in experiment.split_into_jobs():
                spec = {
                    "name": name,
                    "config": config.model_dump(mode="json", exclude_unset=True),
                    "engine": self.study.engine,
                    "sources": list(map(compute_dataset_source_digest, getattr(config, "problems", []))),
                }
                spec = self._add_version(spec)
                jobs[f"{name}-{_compute_short_digest(spec['version'])}"] = spec
        return jobs

    def _add_version(self, spec: dict[str, Any]) -> dict[str, Any]:
        """Return `spec` with a "version" that changes with any file that the user's function has read."""
        digest = compute_digest(spec, compute_package_digest())
        return spec | {"version": get_current_version(self.work_directory, digest)}

    # Results

    def serialize_study_spec(self, stage: str) -> str:
        """Return the keys of the study that the results of `stage` depend on."""
        excluded_keys = ["job_per", "results", "keep_weights"]
        if stage != "report":
            excluded_keys.append("figures")
        return self.study.to_json(*excluded_keys)

    @cached_property
    def published_markers(self) -> dict[str, Path]:
        """The marker of each result stage. It exists once that stage's files are published."""
        job_ids = [self.search_file.name] if self.study.answer else list(self.jobs)
        dependencies = [job_ids, list(self.experiment_jobs), compute_package_digest()]
        markers = {}
        for stage in RESULT_STAGES:
            digest = compute_digest(self.serialize_study_spec(stage), dependencies)
            markers[stage] = self.work_directory / "markers" / f"{stage}-{digest}"
        return markers

    def list_result_files(self, stage: str) -> list[Path]:
        return [self.output_directory / name for name in self.output_captions[stage]]

    def get_staging_marker(self, stage: str) -> Path:
        """Return the file that marks the staging directory of `stage` as complete."""
        return self.work_directory / "staged" / self.published_markers[stage].name / "complete"

    def list_staged_files(self, stage: str) -> list[Path]:
        return [self.get_staging_marker(stage).parent / name for name in self.output_captions[stage]]

    def list_published_stages(self, last_stage: str) -> tuple[str, ...]:
        """Return the stages that are published together with `last_stage`."""
        return RESULT_STAGES[: RESULT_STAGES.index(last_stage) + 1]

    def list_result_names(self, last_stage: str) -> list[str]:
        return [name for stage in self.list_published_stages(last_stage) for name in self.output_captions[stage]]

    def is_published(self, last_stage: str) -> bool:
        """Return whether the results up to `last_stage` are current and none is missing."""
        paths = [self.published_markers[stage] for stage in self.list_published_stages(last_stage)]
        paths += [self.output_directory / name for name in self.list_result_names(last_stage)]
        return all(path.exists() for path in paths)

    @property
    def is_finished(self) -> bool:
        return all(marker.exists() for marker in self.published_markers.values())


def compute_dataset_source_digest(dataset: DatasetConfig) -> str:
    """Return a hash of the user's file or function, or "" for downloads and bundled tables, which the study pins."""
    with add_dataset_context(dataset):
        if dataset.function:
            return hash_user_code(dataset)
        if not dataset.path:
            return ""
        if not Path(dataset.path).is_file():
            raise UserError(f"path: there is no file {dataset.path}. Give its path from the working directory.")
        return compute_file_sha256(Path(dataset.path))


def _compute_short_digest(*values: object) -> str:
    return compute_digest(*values)[:10]
