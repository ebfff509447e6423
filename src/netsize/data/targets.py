"""Infer the task from a table's target columns, and validate their values."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from netsize.data.audit import Finding, SuspectedMissingCodeError, build_merge_finding, find_likely_missing_codes
from netsize.data.config import MAX_CLASSES, DatasetConfig
from netsize.data.reading.categories import map_labels_to_classes, normalize_label, sort_classes
from netsize.data.reading.column_names import normalize_name
from netsize.data.reading.column_types import is_category, is_date
from netsize.exceptions import UserError
from netsize.nn.tasks import Task, create_task

MIN_SUMMED_ROWS = 10  # above a last row that is taken for their total
MAX_POSSIBLE_CLASSES = 20  # distinct integers that could be classes


class Targets(NamedTuple):
    task: Task
    values: np.ndarray  # [row, target]; class indices for classification
    possible_class_count: int = 0  # distinct values of a numeric target that could be classes; otherwise 0


def read_targets(columns: pd.DataFrame, dataset: DatasetConfig, attrs: dict, findings: list[Finding]) -> Targets:
    """Return the task and the values of the target `columns`, which have no missing values.

    The reader gives a column of classes a categorical dtype. `attrs` are those of the frame that it returned.
    """
    names = list(columns)
    is_single = len(names) == 1
    if is_single and is_category(columns[names[0]]) and dataset.task != "regression":
        labels = columns[names[0]]
        if not dataset.task:
            _check_mixed_labels(labels)
        return _read_classes(labels, names[0] in attrs.get("nominal", ()), findings)
    for name in names:
        _check_numeric_target(columns[name], dataset, attrs.get("numbering", "row"))
    values = columns.to_numpy(np.float64)
    may_be_classes = is_single and not dataset.task and (values % 1 == 0).all()
    distinct_count = len(np.unique(values)) if may_be_classes else 0
    return Targets(create_task(names), values, distinct_count if distinct_count <= MAX_POSSIBLE_CLASSES else 0)


def remove_missing_codes(labels: pd.Series, missing: list[float | str]) -> pd.Series:
    """Return `labels` with NaN for each code in `missing`, in any spelling: -9 also matches -9.0."""
    codes = {normalize_label(str(code)) for code in missing}
    return labels.cat.remove_categories([label for label in labels.cat.categories if normalize_label(label) in codes])


def _check_mixed_labels(labels: pd.Series) -> None:
    """Raise `UserError` for many distinct numbers with a few words, which are unlikely to be classes."""
    words = [label for label in labels.cat.categories if isinstance(normalize_label(label), str)]
    number_count = len(labels.cat.categories) - len(words)
    if words and number_count > max(MAX_POSSIBLE_CLASSES, len(words)):
        raise UserError(
            f"target: the column {labels.name!r} has numbers, but also cells such as {words[0]!r}. Choose a numeric "
            "target, declare words for missing values as `missing`, or use --task classification."
        )


def _read_classes(labels: pd.Series, is_nominal: bool, findings: list[Finding]) -> Targets:
    """Return `labels` as class indices. If the file declares them (`is_nominal`), no spellings are merged."""
    name = str(labels.name)
    labels = labels.cat.remove_unused_categories()
    categories = labels.cat.categories
    class_by_label = {label: label for label in categories} if is_nominal else map_labels_to_classes(labels)
    classes = sort_classes(set(class_by_label.values()))
    if len(classes) == 1:
        raise _build_constant_target_error(name)
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"target: {name!r} has {len(classes):,} different labels, such as {classes[-1]!r}, and the limit is "
            f"{MAX_CLASSES} classes. Merge some. If it holds numbers, declare its words for missing values as "
            "`missing`, and do not ask for classification."
        )
    variants = {
        label: class_name
        for label, class_name in class_by_label.items()
        if class_name not in (label, label.removesuffix(".0"))
    }
    if variants:
        findings.append(build_merge_finding(name, variants))
    if not is_nominal:
        findings += _find_case_variants(name, classes)[:1]
    class_indices = np.array([classes.index(class_by_label[label]) for label in categories], np.float64)
    return Targets(create_task([name], classes), class_indices[labels.cat.codes, None])


def _find_case_variants(target_name: str, classes: list[str]) -> list[Finding]:
    """Return a finding for each class that differs from a later class only in case."""
    last_variants = {normalize_name(label): label for label in classes}
    findings = []
    for label in classes:
        variant = last_variants[normalize_name(label)]
        if variant != label:
            detail = f"{label!r} and {variant!r} count as two classes, since case may matter in a short code"
            findings.append(Finding("possible misspelling", target_name, detail))
    return findings


def _build_constant_target_error(name: object) -> UserError:
    return UserError(f"target: {name!r} is the same in every row, so there is nothing to learn. Choose another.")


def _check_numeric_target(values: pd.Series, dataset: DatasetConfig, row_noun: str) -> None:
    if is_category(values) or is_date(values):
        hint = " To classify, make it the only target and do not ask for regression." if is_category(values) else ""
        raise UserError(
            f"target: the column {values.name!r} does not hold numbers but cells such as {str(values.iloc[0])!r}. "
            f"Choose a numeric target, or declare words for missing values as `missing`.{hint}"
        )
    if values.min() == values.max():
        raise _build_constant_target_error(values.name)
    if not dataset.layout.last_line and _has_total_row(values):
        line = values.index[-1]
        raise UserError(
            f"target: {row_noun} {line} holds the total of {values.name!r}. Remove it and any subtotals, or use "
            f"--skip-line {line}. If it is data, add --last-line {line}."
        )
    for code, row_count in find_likely_missing_codes(values.to_numpy(), dataset.not_missing or []):
        raise SuspectedMissingCodeError(str(values.name), code, row_count)


def _has_total_row(values: pd.Series) -> bool:
    """Return whether the last value is a total that the reader cannot detect: unlabelled, or under subtotals."""
    last_value = values.iloc[-1]
    is_total = np.isclose(values.iloc[:-1].sum(), [last_value, 2 * last_value], rtol=1e-6, atol=0).any()
    return bool(is_total and len(values) > MIN_SUMMED_ROWS and values.abs().argmax() == len(values) - 1)
