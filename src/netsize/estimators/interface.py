"""`NetsizeRegressor` and `NetsizeClassifier`."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from netsize.config.dataset_checks import check_study_fits_dataset
from netsize.config.fit_config import build_fit_config
from netsize.config.loading import parse_study
from netsize.config.schema import AnswerConfig, Study
from netsize.config.teacher import register_teacher
from netsize.data.config import MAX_CLASSES, DatasetConfig, format_class_label
from netsize.data.prepare import prepare_dataset
from netsize.data.prepare_table import audit_table, prepare_unsplit_table
from netsize.data.reading import convert_to_pandas
from netsize.data.table import Table
from netsize.estimators.diagnostics import list_fit_warnings, omit_redundant_notes
from netsize.estimators.inputs import (
    build_training_table,
    find_missing_labels,
    get_column_names,
    parse_rows,
    select_categorical_names,
    validate_inputs,
)
from netsize.estimators.weights import apply_class_weight, choose_weight_name, validate_sample_weight
from netsize.exceptions import UserError
from netsize.model.model import Predictions
from netsize.model.schema import ParsedRows
from netsize.search.fit_config import MIN_SEARCH_ROWS, SearchConfig, check_budget, get_default_search_options
from netsize.search.fit_table import FitResult, fit_table
from netsize.utils.validation import translate_validation_errors

TRAINING_KEYS = ("activation", "optimizer", "learning_rate", "weight_decay", "batch_size", "epochs")
DATASET_KEYS = ("drop", "missing", "not_missing", "dates", "outliers", "loss", "quantile", "target_transform")
ANSWER_KEYS = ("tolerance", "max_bytes", "threshold", "min_recall")
FITTED_ATTRIBUTES = ("model_", "candidates_", "classes_", "n_features_in_", "feature_names_in_")
FALLBACK_ARCHITECTURE: dict[str, Any] = {"widths": 8, "depths": 1}  # for too few rows to search on
SEED_LIMIT = 2**31  # a study's seeds are below it, and scikit-learn's below 2**32


@dataclass(eq=False, repr=False)
class _BaseNetsizeEstimator(BaseEstimator):
    width: int | None = None
    depth: int | None = None
    _: KW_ONLY
    max_bytes: int | None = None
    tolerance: float = AnswerConfig().tolerance
    budget: float = 1.0
    teacher: Any = None
    categorical_features: str | int | Sequence[str] | Sequence[int] | None = None
    drop: str | Sequence[str] | None = None
    missing: float | str | Sequence[float | str] | None = None
    not_missing: float | Sequence[float] | None = None
    dates: str | None = None
    outliers: str | None = None
    duplicates: str | None = None
    activation: str | None = None
    optimizer: str | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    batch_size: int | Literal["all"] | None = None
    epochs: int | None = None
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = -1

    _is_loaded = False  # from `load_estimator`, and not refitted since

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @contextmanager
    def _reset_on_failure(self) -> Iterator[None]:
        """Leave the estimator unfitted if the block raises, so that the attributes of two fits are never mixed."""
        try:
            yield
        except BaseException:
            for name in FITTED_ATTRIBUTES:
                self.__dict__.pop(name, None)
            raise

    def _fit(self, X: Any, y: Any, targets: np.ndarray, classes: list[str], weights: np.ndarray) -> Self:
        """`targets[row, target]` are numbers or indices into `classes`, and NaN in a row that is dropped."""
        inputs = validate_inputs(self, X, reset=True)
        check_consistent_length(inputs, targets)
        input_names, target_names = get_column_names(self, y, targets.shape[1])
        dataset = self._build_dataset(
            target_names,
            categorical=select_categorical_names(_convert_to_builtin(self.categorical_features), input_names),
            weight=choose_weight_name(weights, [*input_names, *target_names]),
        )
        table = build_training_table(inputs, input_names, targets, classes, weights, dataset)
        with register_teacher(self.teacher) as teacher_name:
            result, findings = self._fit_table(table, dataset, teacher_name)
        self.__dict__.pop("_is_loaded", None)
        self.model_ = result.model
        self.candidates_ = result.tables.get("candidates")
        for message in list_fit_warnings(table, dataset, findings):
            warnings.warn(message, stacklevel=3)
        return self

    def _fit_table(
        self, table: Table, dataset: DatasetConfig, teacher_name: str | None
    ) -> tuple[FitResult, list[list[str]]]:
        """Return the fit and the findings of the audit."""
        row_count = len(table.values)
        search = None in (self.width, self.depth) and row_count >= MIN_SEARCH_ROWS
        if teacher_name and not search:
            raise UserError(
                f"teacher: only a search uses it, which needs {MIN_SEARCH_ROWS} rows and width=None or depth=None. "
                f"Got {row_count:,} rows, width={self.width} and depth={self.depth}."
            )
        study = self._build_study(dataset, row_count, search, teacher_name)
        if search:
            data = prepare_dataset(dataset, ["all"], study.seeds, study.split, table=table)
            findings = data.info.findings
        else:
            data = prepare_unsplit_table(table, dataset, study.split)
            findings = [list(finding) for finding in audit_table(table, dataset, [np.arange(row_count)])]
        check_study_fits_dataset(study, dataset, data.info.feature_count, table.task)
        config = build_fit_config(study, data.info, search)
        if isinstance(config.method, SearchConfig):
            # Nothing is reported about boosted trees, so they are fitted only as the reference in place of a teacher.
            config = replace(config, boosted_trees=not config.method.uses_teacher)
        cores = effective_n_jobs(self.n_jobs) if search else 1
        return fit_table(data, config, cores=cores), findings

    def _build_study(self, dataset: DatasetConfig, row_count: int, search: bool, teacher_name: str | None) -> Study:
        """Validate the parameters as the equivalent study."""
        check_budget(self.budget)
        options = get_default_search_options(row_count, self.budget) if search else dict(FALLBACK_ARCHITECTURE)
        for name, size in self._select_parameters(("width", "depth")).items():
            if not isinstance(size, int):
                raise UserError(f"{name}: must be an integer or None, got {size!r}.")
            options[f"{name}s"] = size
        default_steps = options.get("training", {}) if self.epochs is None else {}
        options |= {
            "name": "estimator",
            "datasets": [dataset.model_dump(exclude_unset=True)],
            "training": default_steps | self._select_parameters(TRAINING_KEYS),
            "seeds": [_choose_seed(self.random_state)],
            "answer": self._select_parameters(ANSWER_KEYS) | {"teacher": teacher_name},
            "split": {} if self.duplicates is None else {"duplicates": self.duplicates},
        }
        return parse_study(options)

    def _build_dataset(self, target_names: list[str], **column_options: Any) -> DatasetConfig:
        options = self._select_parameters(DATASET_KEYS) | column_options
        options = {key: value for key, value in options.items() if value not in (None, [], ())}
        with translate_validation_errors():
            return DatasetConfig.model_validate({"name": "X", "path": "X", "targets": target_names} | options)

    def _select_parameters(self, names: Sequence[str]) -> dict[str, Any]:
        """Return those parameters among `names` that this estimator has and that are not None."""
        values = {name: _convert_to_builtin(getattr(self, name, None)) for name in names}
        return {name: value for name, value in values.items() if value is not None}

    def check_range(self, X: Any) -> np.ndarray:
        """Return for each row of `X` whether it is like the training rows, in each column and jointly."""
        rows = self._parse_rows(X)
        _warn_of_notes(rows, stacklevel=3)
        return self.model_.measure_excess(rows.values) == 0

    def _predict(self, X: Any, level: float | None = None) -> Predictions:
        """Predict `X`, with intervals if there is a `level`, and warn of unusual rows."""
        rows = self._parse_rows(X)
        with _translate_user_errors():
            predictions = self.model_.predict_with_range(rows.values, level)
        if not self._is_loaded:  # inspection tools predict synthetic rows, which are often out of range
            self.model_.add_range_notes(rows, predictions.excess)
        _warn_of_notes(rows, stacklevel=4)
        return predictions

    def _parse_rows(self, X: Any) -> ParsedRows:
        if not hasattr(self, "model_"):  # check_is_fitted is slow
            check_is_fitted(self, "model_")
        schema = self.model_.schema
        with _translate_user_errors():
            rows = None
            if self._is_loaded:
                rows = schema.read_values(X, self.dates)
            elif isinstance(X, pd.DataFrame) and X.columns.tolist() == list(getattr(self, "feature_names_in_", [])):
                rows = schema.convert_typed_rows(X)
            if rows is None:
                return parse_rows(self.model_, validate_inputs(self, X, reset=False), self.dates)
        rows.add_value_notes(schema.columns, skip_expected_missing=True)
        return rows


@dataclass(eq=False, repr=False, kw_only=True)
class NetsizeRegressor(RegressorMixin, _BaseNetsizeEstimator):
    """Search for the smallest good net, as `netsize run TABLE` does. With `width` and `depth`, fit only that net.

    Args:
        width, depth: With both, one net is fitted. With one, the search selects the other.
        max_bytes, tolerance, budget, loss, quantile, target_transform: The command's options.
        drop, missing, not_missing, dates, outliers, duplicates: The command's options. An array's columns are x0, x1
            and so on.
        categorical_features: The columns of integer category codes, as names, indices or a boolean mask.
        teacher: An estimator to distill, its factory, or "module:factory".
        activation, optimizer, learning_rate, weight_decay, batch_size, epochs: A study's training keys. None leaves one
            to the search or to its default.
        random_state: The seed, or a RandomState. None draws one.
        n_jobs: The search's threads. They change no result.

    After `fit`, `model_` is a `Model`, and `candidates_` lists what a search tried. A frame's columns may then be in
    any order. `score` is R², whatever the loss.
    """

    loss: str | None = None
    quantile: float | None = None
    target_transform: str | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._reset_on_failure(), _translate_user_errors():
            y = _convert_target(y)
            targets = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
            weights = validate_sample_weight(sample_weight, len(targets))
            return self._fit(X, y, targets.reshape(len(targets), -1), [], weights)

    def predict(self, X: Any) -> np.ndarray:
        return self._predict(X).values

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return lower and upper bounds that cover the fraction `level` of the targets. This requires a search."""
        predictions = self._predict(X, level)
        return predictions.lower, predictions.upper


@dataclass(eq=False, repr=False, kw_only=True)
class NetsizeClassifier(ClassifierMixin, _BaseNetsizeEstimator):
    """Like `NetsizeRegressor`, for class labels. A search also calibrates the probabilities.

    Args:
        threshold, min_recall: The command's options. They change `predict`, but not `predict_proba`.
        class_weight: "balanced", or a dict from class to weight. It multiplies `sample_weight`, so it shifts the
            probabilities. To keep them calibrated, set `threshold` instead.
    """

    threshold: float | None = None
    min_recall: float | None = None
    class_weight: str | dict[Any, float] | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._reset_on_failure(), _translate_user_errors():
            y = _convert_target(y)
            labels = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
            check_classification_targets(labels)
            classes, class_indices = np.unique(labels, return_inverse=True)
            is_missing = find_missing_labels(classes, self._build_dataset(["y"]))
            weights = validate_sample_weight(sample_weight, len(labels))
            weights = apply_class_weight(self.class_weight, labels, ~is_missing[class_indices], weights)
            is_missing |= np.bincount(class_indices, weights) == 0
            self.classes_ = classes[~is_missing]
            if not 2 <= len(self.classes_) <= MAX_CLASSES:
                raise ValueError(f"y has {len(self.classes_):,} class(es), and netsize needs from 2 to {MAX_CLASSES}.")
            targets = np.where(is_missing, np.nan, np.cumsum(~is_missing) - 1)[class_indices, None]
            return self._fit(X, y, targets, list(map(format_class_label, self.classes_.tolist())), weights)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict(X).values

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self._predict(X).values
        return self.classes_[self.model_.select_classes(probabilities)]


def _warn_of_notes(rows: ParsedRows, stacklevel: int) -> None:
    for note in omit_redundant_notes(rows.notes):
        warnings.warn(note, stacklevel=stacklevel)


def _convert_target(y: Any) -> Any:
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None.")
    return convert_to_pandas(y)


def _convert_to_builtin(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray | pd.Index) else value


def _choose_seed(random_state: int | np.random.RandomState | None) -> int:
    """Return `random_state` if it is a valid seed for a study, and otherwise a seed drawn from it."""
    if isinstance(random_state, Integral) and 0 <= int(random_state) < SEED_LIMIT:
        return int(random_state)
    return int(check_random_state(random_state).randint(SEED_LIMIT))


@contextmanager
def _translate_user_errors() -> Iterator[None]:
    """Raise a `UserError` as the `ValueError` that scikit-learn's tools expect."""
    try:
        yield
    except UserError as error:
        raise ValueError(str(error)) from None
