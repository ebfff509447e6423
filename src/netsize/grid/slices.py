"""Expand a study into slices of its grid."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from netsize.config.schema import Study
from netsize.config.widths import DepthRule, Rounding, find_listed_rule, resolve_hidden_widths
from netsize.data.config import DatasetConfig, Size


class GridSlice(NamedTuple):
    """The runs of one dataset, recipe and width rule: every combination of `sizes`, `depths` and `seeds`."""

    dataset: str
    recipe: str
    width: str  # a rule, such as "d+1"
    earlier_widths: list[str]  # the study's earlier rules, one of which may resolve to the same width
    sizes: list[Size]
    depths: list[DepthRule]
    seeds: list[int]

    def list_hidden_widths(self, feature_count: int, size: int, rounding: Rounding) -> list[tuple[int, ...]]:
        """Return the hidden layers' widths of each net. There are none if an earlier rule owns these runs."""
        if find_listed_rule(self.width, self.earlier_widths, feature_count, rounding) != self.width:
            return []
        return resolve_hidden_widths(self.width, self.depths, feature_count, size, rounding)


def iter_slices(study: Study, dataset: DatasetConfig) -> Iterator[GridSlice]:
    variant_names = [variant.name for _, variant in study.list_variants(dataset)]
    for name, recipe, width in product(variant_names, study.recipe_names, study.widths):
        thinning = study.thin.get(width)
        sizes = (thinning and thinning.sizes) or study.get_sizes(dataset)
        seeds = (thinning and thinning.seeds) or study.seeds
        earlier_widths = [rule for rule in study.widths[: study.widths.index(width)] if "d" in rule + width]
        yield GridSlice(name, recipe, width, earlier_widths, sizes, study.get_depths(width), seeds)
