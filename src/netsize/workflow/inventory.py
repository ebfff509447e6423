"""Which of a study's runs are in the store, and what the others will cost."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from pathlib import Path

from netsize.config.dataset_checks import check_study_fits_dataset
from netsize.data.config import DatasetConfig, add_dataset_context
from netsize.data.dataset import DatasetInfo
from netsize.data.prepare import build_synthetic_info
from netsize.data.synthetic import resolve_dataset
from netsize.grid.points import Grid, GridPoint
from netsize.grid.slices import iter_slices
from netsize.training.cost_model import estimate_total_seconds
from netsize.training.run_config import OMITTED_KEY_VALUES, RunConfig
from netsize.training.run_set import FinishedRuns, RunSet, find_finished_runs, merge_run_sets
from netsize.utils.events import get_event_file, list_event_files, read_events
from netsize.utils.hashing import compute_digest
from netsize.workflow.stages.data import fetch_table_if_missing, prepare_from_spec
from netsize.workflow.study_files import StudyFiles

CODE_CHANGE_MESSAGES = {
    "numerics": "netsize's numerics changed",
    "optimizer_code": "your optimizer changed",
    "user_optimizer_version": "netsize's handling of your optimizer changed",
}


def gather_dataset_infos(files: StudyFiles) -> dict[str, DatasetInfo]:
    """Return each dataset's info, from its prepared file or else by preparing as little as possible in memory."""
    infos = {}
    for name, dataset in files.study.datasets_by_name.items():
        if files.get_info_file(name).exists():
            infos[name] = DatasetInfo.read(files.get_info_file(name))
        elif dataset.function:
            infos[name] = _build_function_info(files, dataset)
        else:
            info = prepare_from_spec(files.dataset_specs[name], *fetch_table_if_missing(files, dataset)).info
            check_study_fits_dataset(files.study, dataset, info.feature_count, info.task, info.sizes)
            infos[name] = info
    return infos


def _build_function_info(files: StudyFiles, dataset: DatasetConfig) -> DatasetInfo:
    """Fingerprints only serve to look up runs, so rows are generated only for the sizes and seeds in the store."""
    spec = files.dataset_specs[dataset.name]
    info_file = files.get_info_file(dataset.name)
    fingerprints: dict[tuple[int, int], int] = {}
    for path in info_file.parent.glob(f"{info_file.stem.rpartition('-')[0]}-*.json"):  # with other sizes or seeds
        fingerprints |= _index_fingerprints(DatasetInfo.read(path))

    stored_pairs: set[tuple[int, int]] = set()
    for _, _, runs in files.store.read_run_files():
        stored_pairs.update((size, seed) for size, _, _, seed, _ in runs)
    missing_pairs = stored_pairs - fingerprints.keys()
    for seed in spec["seeds"]:
        missing_sizes = [size for size in spec["sizes"] if (size, seed) in missing_pairs]
        if missing_sizes:
            prepared = prepare_from_spec(spec | {"sizes": missing_sizes, "seeds": [seed]})
            fingerprints |= _index_fingerprints(prepared.info)

    with add_dataset_context(dataset):
        info = build_synthetic_info(resolve_dataset(dataset), max(spec["sizes"]), spec["seeds"], files.study.split)
    placeholder = int(compute_digest(spec), 16)  # differs between datasets, so that their runs stay distinct
    for size in spec["sizes"]:
        info.fingerprints[str(size)] = [fingerprints.get((size, seed), placeholder) for seed in spec["seeds"]]
    return info


def _index_fingerprints(info: DatasetInfo) -> dict[tuple[int, int], int]:
    """Return the fingerprints by (size, seed)."""
    return {
        (int(size), seed): fingerprint
        for size, fingerprints in info.fingerprints.items()
        for seed, fingerprint in zip(info.seeds, fingerprints, strict=True)
    }


@dataclass
class Inventory:
    """A snapshot of the store for one study. Only `get_remaining_costs` follows a running workflow."""

    files: StudyFiles
    dataset_infos: dict[str, DatasetInfo]

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.dataset_infos, self.files.run_configs, self.files.study.rounding)

    @cached_property
    def grid_points(self) -> list[GridPoint]:
        study = self.files.study
        if study.answer:
            return []
        slices = chain.from_iterable(iter_slices(study, dataset) for dataset in study.datasets)
        return list(self.grid.iter_points(slices))

    @cached_property
    def finished_runs(self) -> FinishedRuns:
        return find_finished_runs([point.run_set for point in self.grid_points], self.files.store)

    @cached_property
    def net_count(self) -> int:
        return sum(len(point.run_set.runs) for point in self.grid_points)

    @cached_property
    def finished_net_count(self) -> int:
        return sum(
            run_key in self.finished_runs[point.run_set.run_config.key]
            for point in self.grid_points
            for run_key in point.run_set.runs
        )

    @cached_property
    def pending_run_sets(self) -> dict[str, list[RunSet]]:
        """The unfinished runs of each job that has no output file, by job id."""
        return {
            job_id: merge_run_sets(self.grid.list_run_sets(slices), finished_runs=self.finished_runs)
            for job_id, slices in self.files.jobs.items()
            if not self.files.get_job_file(job_id).exists()
        }

    @cached_property
    def _initial_costs(self) -> dict[str, float]:
        return {
            job_id: sum(map(estimate_total_seconds, run_sets)) for job_id, run_sets in self.pending_run_sets.items()
        }

    @cached_property
    def _event_files(self) -> dict[str, Path]:
        log_directory = self.files.log_directory / "train"
        return {job_id: get_event_file(log_directory / f"{job_id}.log") for job_id in self.pending_run_sets}

    def get_remaining_costs(self) -> dict[str, float]:
        """Return each unfinished job's cost in the cost model's seconds, updated from the jobs' latest events."""
        output_names = {path.name for path in (self.files.work_directory / "jobs").glob("*")}
        costs = {job_id: cost for job_id, cost in self._initial_costs.items() if f"{job_id}.npz" not in output_names}
        event_files = set(list_event_files(self.files.output_directory))
        event_files &= {self._event_files[job_id] for job_id in costs}
        for event in read_events(list(event_files)):
            if event.cost_left is not None:
                costs[Path(event.log).stem] = event.cost_left
        return costs

    def count_retraining_reasons(self) -> Counter[str]:
        """Count why unfinished nets cannot use a stored run of the same dataset, size, architecture and seed."""
        pending_runs = self._index_pending_runs()
        if not pending_runs:
            return Counter()
        current_config_keys = {point.run_set.run_config.key for point in self.grid_points}
        fewest_changes: dict[tuple[object, ...], list[str]] = {}
        for path, metadata, runs in self.files.store.read_run_files():
            stored_config_key = path.parent.name
            for dataset, run_key in product(metadata.get("datasets", ()), runs):
                for point, fingerprint in pending_runs.get((dataset, *run_key[:4]), ()):
                    run_config = point.run_set.run_config
                    if stored_config_key != run_config.key and stored_config_key in current_config_keys:
                        continue  # it belongs to another recipe, and is not an older version of this one
                    changes = _describe_config_changes(metadata["setting"], run_config)
                    if fingerprint != run_key[4]:
                        changes.append("the data changed")
                    net_id = (dataset, point.recipe, *run_key[:4])
                    fewest_changes[net_id] = min(fewest_changes.get(net_id, changes), changes, key=len)
        return Counter("; ".join(changes) for changes in fewest_changes.values())

    def _index_pending_runs(self) -> dict[tuple[object, ...], list[tuple[GridPoint, int]]]:
        """Return (grid point, fingerprint) of each unfinished run, by (dataset, size, width, depth, seed)."""
        pending_runs: dict[tuple[object, ...], list[tuple[GridPoint, int]]] = defaultdict(list)
        for point in self.grid_points:
            finished_runs = self.finished_runs[point.run_set.run_config.key]
            for run_key in point.run_set.runs:
                if run_key not in finished_runs:
                    pending_runs[(point.dataset, *run_key[:4])].append((point, run_key[4]))
        return pending_runs


def _describe_config_changes(stored_config: dict[str, object], run_config: RunConfig) -> list[str]:
    stored_values = OMITTED_KEY_VALUES | stored_config
    return [
        CODE_CHANGE_MESSAGES.get(key) or f"{key} changed from {stored_values.get(key)} to {value}"
        for key, value in (OMITTED_KEY_VALUES | run_config.serialized).items()
        if stored_values.get(key) != value
    ]
