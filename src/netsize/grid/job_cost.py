"""The time of a job from the study alone, since Snakemake needs the jobs before any dataset is read."""

from collections import Counter
from functools import cache

from netsize.config.schema import Study
from netsize.config.widths import resolve_hidden_widths
from netsize.exceptions import UserError
from netsize.grid.slices import GridSlice
from netsize.nn.architecture import Architecture
from netsize.training.cost_model import estimate_epoch_seconds, estimate_init_seconds
from netsize.training.run_config import RunConfig
from netsize.training.run_set import RunSet

# Assumed for a table.
DEFAULT_FEATURE_COUNT = 10
DEFAULT_ROW_COUNT = 5000
HELD_OUT_FRACTION = 0.5  # of the training rows


class JobCostModel:
    def __init__(self, study: Study) -> None:
        self._study = study
        self._get_run_config = cache(self._build_run_config)

    def estimate_seconds(self, slices: list[GridSlice]) -> float:
        """Return the time of `slices` on the cost model's core. Equal nets of several datasets train together."""
        run_counts: Counter[tuple[str, Architecture, int]] = Counter()
        run_configs = {}
        for grid_slice in slices:
            run_config = self._get_run_config(grid_slice.dataset, grid_slice.recipe)
            run_configs[run_config.key] = run_config
            for size in grid_slice.sizes:
                row_count = DEFAULT_ROW_COUNT if size == "all" else size
                for architecture in self._list_architectures(grid_slice, row_count):
                    run_counts[run_config.key, architecture, row_count] += len(grid_slice.seeds)
        return sum(
            _estimate_stack_seconds(run_configs[key], architecture, row_count, run_count)
            for (key, architecture, row_count), run_count in run_counts.items()
        )

    def _build_run_config(self, dataset: str, recipe: str) -> RunConfig:
        study = self._study
        return RunConfig(study.get_training_config(study.datasets_by_name[dataset], recipe), study.engine)

    def _list_architectures(self, grid_slice: GridSlice, row_count: int) -> list[Architecture]:
        dataset = self._study.datasets_by_name[grid_slice.dataset]
        input_count = dataset.inputs if dataset.function else DEFAULT_FEATURE_COUNT
        rules = grid_slice.width, grid_slice.depths
        try:
            nets = resolve_hidden_widths(*rules, input_count, row_count, self._study.rounding)
        except UserError:  # a formula may be invalid for the assumed counts of a table
            nets = [(1,)]
        return [Architecture(input_count, max(widths), len(widths)) for widths in nets]


def _estimate_stack_seconds(run_config: RunConfig, architecture: Architecture, row_count: int, run_count: int) -> float:
    run_set = RunSet(run_config, architecture, (row_count, 0, round(HELD_OUT_FRACTION * row_count)), runs={})
    training_seconds = run_set.epoch_count * estimate_epoch_seconds(run_set, run_count)
    return training_seconds + run_count * estimate_init_seconds(architecture)
