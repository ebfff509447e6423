"""Resolve slices of a grid into run sets."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from netsize.config.widths import Rounding
from netsize.data.dataset import DatasetInfo, PreparedDataset
from netsize.grid.slices import GridSlice
from netsize.training.run_config import RunConfig
from netsize.training.run_set import RowSource, RunSet


class GridPoint(NamedTuple):
    """One dataset, recipe, size, width and depth, with a run for each seed."""

    dataset: str
    recipe: str
    width_rule: str
    run_set: RunSet


class Grid(NamedTuple):
    dataset_infos: Mapping[str, DatasetInfo]
    run_configs: Mapping[tuple[str, str], RunConfig]  # by dataset and recipe
    rounding: Rounding
    keep_weights: bool = False
    datasets: Mapping[str, PreparedDataset] = {}  # needed only for training

    def iter_points(self, slices: Iterable[GridSlice]) -> Iterator[GridPoint]:
        for grid_slice in slices:
            info = self.dataset_infos[grid_slice.dataset]
            run_config = self.run_configs[grid_slice.dataset, grid_slice.recipe]
            source = self.get_row_source(grid_slice.dataset)
            for size in dict.fromkeys(map(info.resolve_size, grid_slice.sizes)):
                fingerprints = {seed: info.get_fingerprint(size, seed) for seed in grid_slice.seeds}
                for widths in grid_slice.list_hidden_widths(info.feature_count, size, self.rounding):
                    width = max(widths)
                    depth = len(widths)
                    runs = {(size, width, depth, seed, digest): source for seed, digest in fingerprints.items()}
                    architecture = info.task.build_architecture(
                        info.feature_count, width, depth, run_config.training_config
                    ).replace_hidden_widths(widths)
                    architecture = architecture.replace_weighting(bool(info.weight_column))
                    run_set = RunSet(run_config, architecture, info.get_row_counts(size), runs, self.keep_weights)
                    yield GridPoint(grid_slice.dataset, grid_slice.recipe, grid_slice.width, run_set)

    def list_run_sets(self, slices: Iterable[GridSlice]) -> list[RunSet]:
        return [point.run_set for point in self.iter_points(slices)]

    def get_row_source(self, dataset: str) -> RowSource:
        return RowSource(dataset, lambda size, seed: self.datasets[dataset].get_split(size, seed))
