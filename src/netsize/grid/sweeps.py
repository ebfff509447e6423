"""Swept keys in a grid's tables: their columns, and the variants that a report shows.

A variant is a dataset and a recipe with all swept values applied.
"""

from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd

from netsize.config.schema import Study
from netsize.config.sweep import describe_values, format_yaml_value, is_number, is_training_key
from netsize.grid.summary import get_main_size
from netsize.stats.metric_columns import Tables

VariantKey = tuple[str, str]  # the values of the columns `dataset` and `recipe`


def add_swept_columns(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with a column for each swept key of its datasets and recipes."""
    for column, variants in (("dataset", study.dataset_variants), ("recipe", study.recipe_variants)):
        if column in table:
            values = pd.DataFrame([_flatten_values(variant.values) for variant in variants.values()], list(variants))
            table = table.assign(**{key: values[key].reindex(table[column]).to_numpy() for key in values})
    return table


def format_variant_title(study: Study, dataset: str, recipe: str, exclude: Container[str] = ()) -> str:
    """Join the names from the study file with the values of the swept keys that are not in `exclude`."""
    names = [study.dataset_variants[dataset].base_name]
    if study.recipes:
        names.append(study.recipe_variants[recipe].base_name)
    values = {key: value for key, value in study.get_swept_values(dataset, recipe).items() if key not in exclude}
    return ", ".join([*names, *describe_values(values)])


def list_numeric_keys(study: Study) -> list[str]:
    return [key for key, values in study.sweep.items() if all(map(is_number, values))]


def list_tuned_keys(study: Study) -> list[str]:
    """Return the numeric training keys. A report shows their best values, since they are ranked on the same data."""
    return list(filter(is_training_key, list_numeric_keys(study)))


def list_retuned_keys(study: Study, key: str) -> list[str]:
    """Return the keys that are tuned separately for each value of `key`. There are none if `key` is itself tuned."""
    tuned_keys = list_tuned_keys(study)
    return [] if key in tuned_keys else tuned_keys


def list_variants(table: pd.DataFrame) -> list[VariantKey]:
    return list(table[["dataset", "recipe"]].drop_duplicates().itertuples(index=False, name=None))


def select_variant_rows(table: pd.DataFrame, variants: list[VariantKey]) -> pd.DataFrame:
    return table[pd.MultiIndex.from_frame(table[["dataset", "recipe"]]).isin(variants)]


def select_variant_tables(tables: Tables, dataset: str, recipe: str) -> Tables:
    """Return the rows on one variant from each table that has a `dataset` column."""
    selected = {name: table[table["dataset"] == dataset] for name, table in tables.items() if "dataset" in table}
    return {name: rows[rows["recipe"] == recipe] if "recipe" in rows else rows for name, rows in selected.items()}


def select_shown_variants(study: Study, summary: pd.DataFrame) -> dict[VariantKey, list[VariantKey]]:
    """Map each variant that gets a summary and a panel to all variants that differ from it only in numeric keys.

    A numeric key is shown at its best value if it is a training key, and at its last listed value otherwise.
    """
    shown_variants = {}
    for group in _group_variants(study, list_variants(summary), list_numeric_keys(study)).values():
        last_dataset = group[-1][0]
        candidates = [(dataset, recipe) for dataset, recipe in group if dataset == last_dataset]
        shown_variants[_select_best_variant(study, summary, candidates)] = group
    return shown_variants


def find_neighbors(study: Study, summary: pd.DataFrame, variant: VariantKey, keys: list[str]) -> list[VariantKey]:
    """Return `variant` and the variants that differ from it only in `keys`."""
    return _group_variants(study, list_variants(summary), keys)[format_variant_title(study, *variant, exclude=keys)]


def get_errors_along_key(study: Study, summary: pd.DataFrame, variant: VariantKey, key: str) -> pd.DataFrame:
    """Return the `summary` rows at the main size for each value of `key`, which is in the column `value`.

    The other keys are as in `variant`, except for those of `list_retuned_keys`.
    """
    is_numeric = key in list_numeric_keys(study)
    retuned_keys = list_retuned_keys(study, key)
    neighbors = find_neighbors(study, summary, variant, [key, *retuned_keys])
    parts = []
    for group in _group_variants(study, neighbors, retuned_keys).values():
        rows = select_variant_rows(summary, [_select_best_variant(study, summary, group)])
        rows = rows[rows["size"] == get_main_size(rows)]
        value = study.get_swept_values(*group[0])[key]
        parts.append(rows.assign(value=value if is_numeric else format_yaml_value(value)))
    errors = pd.concat(parts)
    return errors.sort_values("value", kind="stable") if is_numeric else errors


def _flatten_values(values: dict[str, Any]) -> dict[str, Any]:
    return {key: format_yaml_value(value) if isinstance(value, list | dict) else value for key, value in values.items()}


def _group_variants(study: Study, variants: list[VariantKey], keys: list[str]) -> dict[str, list[VariantKey]]:
    """Group the `variants` that differ only in `keys`, by their common title."""
    groups: dict[str, list[VariantKey]] = {}
    for variant in variants:
        groups.setdefault(format_variant_title(study, *variant, exclude=keys), []).append(variant)
    return groups


def _select_best_variant(study: Study, summary: pd.DataFrame, variants: list[VariantKey]) -> VariantKey:
    """Return the variant with the lowest selection error at any width. All `variants` have the same dataset."""
    rows = select_variant_rows(summary, variants)
    is_eligible = (rows["size"] == get_main_size(rows)) & (rows["seeds_failed"] == 0)
    errors = rows[f"{study.selection}_error_mean"].where(is_eligible)
    best_row = rows.loc[errors.fillna(np.inf).idxmin()]
    return best_row["dataset"], best_row["recipe"]
