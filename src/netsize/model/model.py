"""A trained network with its preprocessing."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from netsize.data.config import format_class_label
from netsize.data.dataset import DatasetInfo, PreparedDataset
from netsize.data.objective import check_target_domain
from netsize.data.reading.file_layout import parse_layout
from netsize.exceptions import UserError
from netsize.export.export_model import ExportModel
from netsize.model.derivatives import compute_column_derivatives
from netsize.model.intervals import ConformalIntervals, compute_interval_bounds
from netsize.model.saved_scores import SavedScores
from netsize.model.schema import ParsedRows, Schema
from netsize.model.serialization import parse_column_format, read_model_fields, write_model
from netsize.nn.architecture import Architecture
from netsize.nn.mlp import get_layers, predict, split_rows
from netsize.nn.sparse import SparseLayer, compress_layers, expand_layers, quantize_layers
from netsize.nn.tasks import Task, create_task
from netsize.nn.threshold import ClassThreshold, select_classes
from netsize.preprocessing.preprocessor import Preprocessor
from netsize.preprocessing.range_check import UNKNOWN_VALUE_EXCESS, RangeCheck
from netsize.preprocessing.scaling import Split, scale_split
from netsize.utils.optional import require_torch

if TYPE_CHECKING:
    import torch

    from netsize.model.prediction_kernel import PredictionKernel

BATCH_ROWS = 8000

LayoutOptions = dict[str, Any] | None


class Predictions(NamedTuple):
    values: np.ndarray  # numbers in the units of the table's targets, or probabilities[row, class]
    excess: np.ndarray  # [row], as from `Model.measure_excess`
    lower: Any = None  # the interval bounds, shaped like `values`, if a level was given
    upper: Any = None


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A trained network with its preprocessing.

    A parameter `rows` is a table file, a DataFrame, a dict or an array. `dates` ("day-first" or "month-first") and
    `layout` say how to read it, and notes on missing, unknown or out-of-range values become warnings.
    """

    # In the methods, `values` is the float64 array [row, column] that `columns` returns.

    schema: Schema
    preprocessor: Preprocessor
    shape: Architecture
    weights: np.ndarray
    range_check: RangeCheck
    intervals: list[ConformalIntervals] = field(default_factory=list)  # one per target
    prediction_bounds: np.ndarray | None = None  # [2, target], on the scale of `predict_values`
    layer_scales: list[float] | None = None  # of a sparse net, whose `weights` are quantized with them
    threshold: ClassThreshold | None = None  # None predicts the most probable class
    saved_scores: SavedScores | None = None  # from the report of a table

    @classmethod
    def from_training_rows(
        cls,
        data: PreparedDataset,
        row_indices: Split[np.ndarray],
        architecture: Architecture,
        weights: np.ndarray,
        scaling: str,
        missing_values: list[float | str] | None,
    ) -> Self:
        """Return the model of a network that was trained on `row_indices` of `data`."""
        encoded, preprocessor = data.fit_transform(row_indices)
        scaled = scale_split(encoded, scaling, data.info.task)
        preprocessor = preprocessor.replace_scaling(scaled.offset, scaled.scale)
        untrained = cls.from_preprocessor(data.info, preprocessor, missing_values)
        return replace(untrained, shape=architecture.replace_weighting(False), weights=weights)

    @classmethod
    def from_preprocessor(
        cls, info: DatasetInfo, preprocessor: Preprocessor, missing_values: list[float | str] | None
    ) -> Self:
        """Return a model without weights. Set `shape` and `weights` with `dataclasses.replace`."""
        schema = Schema(
            columns=info.input_columns,
            targets=list(info.task.target_names),
            header=info.header,
            missing_values=missing_values or [],
            column_formats={name: parse_column_format(document) for name, document in info.column_formats.items()},
            classes=info.classes,
            target_transform=info.target_transform,
            weight_column=info.weight_column,
        )
        architecture = info.task.build_architecture(preprocessor.input_count, 0, 1)
        return cls(schema, preprocessor, architecture, np.empty(0), RangeCheck.from_encoders(preprocessor.encoders))

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Load a model from its file, or from the results directory that contains it."""
        return cls(**read_model_fields(Path(path)))

    def save(self, path: Path | str) -> None:
        """Write the model as JSON."""
        write_model(self, Path(path))

    def __getstate__(self) -> dict[str, Any]:
        """Omit the compiled kernel from a copy, such as those that scikit-learn and joblib make."""
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    def __repr__(self) -> str:
        targets = ", ".join(map(repr, self.schema.targets))
        return f"Model(target={targets}, {self.shape}, {self.parameter_count:,} parameters)"

    @cached_property
    def task(self) -> Task:
        return create_task(self.schema.targets, self.schema.classes, self.shape.loss, self.schema.target_transform)

    @property
    def classes(self) -> np.ndarray:
        """The class labels, in the order of the probabilities. Numbers and booleans have their own dtypes."""
        return parse_class_labels(self.schema.classes)

    @property
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weights[fan_in, fan_out] and biases, for scaled inputs and scaled targets."""
        return [(layer[:-1], layer[-1]) for layer in get_layers(self.weights, self.shape)]

    @property
    def sparse_layers(self) -> list[SparseLayer]:
        """The stored form of a sparse net's layers. A dense net has none."""
        if self.layer_scales is None:
            return []
        return compress_layers(get_layers(self.weights, self.shape), self.layer_scales)

    @property
    def parameter_count(self) -> int:
        """The number of weights and biases. A sparse net counts its nonzero weights and its live units' biases."""
        if self.layer_scales is None:
            return self.shape.parameter_count
        return sum(len(layer.values) + len(layer.biases) for layer in self.sparse_layers)

    @property
    def bytes(self) -> int:
        """The size of the constants that the float C export holds for predicting."""
        from netsize.export.c.float_tables import count_constant_bytes

        return count_constant_bytes(self.build_export_model())

    def quantize_weights(self) -> Self:
        """Return a sparse model, whose weights are those of `quantize_layers`."""
        if self.shape.skip:
            raise ValueError("A sparse net cannot have skip connections, but shape.skip is True.")
        layers, scales = quantize_layers(get_layers(self.weights, self.shape))
        return replace(self, weights=np.concatenate([layer.ravel() for layer in layers]), layer_scales=scales)

    def scale_outputs(self, factor: float) -> Self:
        """Return a copy whose last layer is multiplied by the positive `factor`. A sparse net keeps its integers."""
        if self.layer_scales is None:
            weights = self.weights.copy()
            get_layers(weights, self.shape)[-1] *= factor
            return replace(self, weights=weights)
        layers = self.sparse_layers
        layers[-1] = layers[-1]._replace(scale=float(np.float32(layers[-1].scale * factor)))
        scales = [layer.scale for layer in layers]
        return replace(self, weights=expand_layers(layers, self.shape), layer_scales=scales)

    def columns(self, rows: Any, *, dates: str | None = None, layout: LayoutOptions = None) -> np.ndarray:
        """Return float64 [row, column]: numbers, days since 1970 or category indices, as C and raw torch take them."""
        return np.ascontiguousarray(self._read_values(rows, dates, layout))

    def inputs(self, rows: Any, *, dates: str | None = None, layout: LayoutOptions = None) -> np.ndarray:
        """Return the network's float32 inputs[row, input], after all preprocessing: the features, then any bins."""
        return np.ascontiguousarray(self.preprocessor.transform(self._read_values(rows, dates, layout)))

    def predict(self, rows: Any, *, dates: str | None = None, layout: LayoutOptions = None) -> np.ndarray:
        """Return for each row a number, one number per target, or a class label."""
        predictions = self._predict_rows(rows, dates, layout).values
        return self.classes[self.select_classes(predictions)] if self.schema.classes else predictions

    def predict_proba(self, rows: Any, *, dates: str | None = None, layout: LayoutOptions = None) -> np.ndarray:
        """Return probabilities[row, class], in the order of `classes`."""
        if not self.schema.classes:
            raise UserError("this net predicts numbers, so it has no probabilities. Use `predict`.")
        return self._predict_rows(rows, dates, layout).values

    def predict_interval(
        self, rows: Any, level: float = 0.9, *, dates: str | None = None, layout: LayoutOptions = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return lower and upper bounds, shaped like predictions, that should cover the fraction `level` of targets."""
        predictions = self._predict_rows(rows, dates, layout, level)
        return predictions.lower, predictions.upper

    def derivatives(self, rows: Any, *, dates: str | None = None, layout: LayoutOptions = None) -> np.ndarray:
        """Return [row, output, column] in the columns' units, with NaN for categories. One output has no axis."""
        batches = _split_batches(self._read_values(rows, dates, layout))
        derivatives = np.concatenate([compute_column_derivatives(self, batch) for batch in batches])
        return derivatives[:, 0] if self.shape.output_count == 1 else derivatives

    def check_range(self, rows: Any, *, dates: str | None = None, layout: LayoutOptions = None) -> np.ndarray:
        """Return for each row whether it is like the training rows, in each column and jointly."""
        return self.measure_excess(self._read_values(rows, dates, layout, with_range_notes=False)) == 0

    def predict_values(self, values: np.ndarray) -> np.ndarray:
        """Return numbers in the targets' units, or probabilities[row, class].

        Under a target transform, the numbers are still transformed, since errors are measured on that scale.
        """
        input_batches = map(self.preprocessor.transform, _split_batches(values))
        return np.concatenate([self.predict_inputs(inputs) for inputs in input_batches])

    def predict_encoded(self, encoded: np.ndarray) -> np.ndarray:
        """Like `predict_values`, for the result of `Preprocessor.encode`."""
        return self.predict_inputs(self.preprocessor.transform_encoded(encoded))

    def predict_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """Like `predict_values`, for the result of `Preprocessor.transform`."""
        return self._convert_outputs(predict(self.weights, self.shape, inputs))

    def select_classes(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the index of the predicted class for each of probabilities[row, class], under `threshold`."""
        return select_classes(probabilities, self.threshold)

    def predict_with_range(self, values: np.ndarray, level: float | None = None) -> Predictions:
        """Return predictions, each row's excess and, with `level`, intervals.

        The first call compiles a kernel, whose results are those of `predict_values` but for float64 rounding.
        """
        if level is not None:
            self._check_has_intervals()
        outputs, unchecked_indices = self._kernel.compute_outputs(values)
        predictions = self._convert_outputs(outputs)
        excess = np.zeros(len(values))
        if len(unchecked_indices):
            excess[unchecked_indices] = self.measure_excess(values[unchecked_indices])
        invert_transform = self.task.invert_target_transform
        if level is None:
            return Predictions(invert_transform(predictions), excess)
        batches = zip(*map(_split_batches, (values, predictions, excess)), strict=True)
        compute_bounds = partial(self._compute_interval_bounds, level=level)
        bounds = np.concatenate([compute_bounds(*batch) for batch in batches], axis=1)
        return Predictions(invert_transform(predictions), excess, *invert_transform(bounds))

    def measure_excess(self, values: np.ndarray) -> np.ndarray:
        """Return for each row how far it is out of range. 0 is in range."""
        return np.concatenate([self._measure_batch_excess(batch) for batch in _split_batches(values)])

    def add_range_notes(self, parsed_rows: ParsedRows, excess: np.ndarray) -> None:
        """Append notes on the rows with a positive `excess`, and on the numeric columns that cause it."""
        parsed_rows.add_range_notes(self.schema.columns, self.range_check, excess > 0)

    def build_export_model(self) -> ExportModel:
        return ExportModel(
            preprocessor=self.preprocessor,
            architecture=self.shape,
            weights=self.weights,
            task=self.task,
            missing_values=self.schema.missing_values,
            range_check=self.range_check,
            prediction_bounds=self.prediction_bounds,
            predict_values=lambda values: self.task.invert_target_transform(self.predict_values(values)),
            layer_scales=self.layer_scales,
            threshold=self.threshold,
        )

    def to_torch(self, *, raw: bool = False) -> "torch.nn.Sequential":
        """Return a module that takes the result of `inputs`, or with `raw` that of `columns`."""
        require_torch("Model.to_torch")
        from netsize.export.torch_module import build_torch_module

        return build_torch_module(self.build_export_model(), raw)

    def to_onnx(self, path: Path | str, *, raw: bool = False) -> str:
        """Write a graph that takes the result of `inputs`, or with `raw` each column by name. Return usage notes."""
        from netsize.export.onnx_export import export_onnx

        return export_onnx(self.build_export_model(), Path(path), raw)

    def to_c(self, path: Path | str, *, int8: bool = False, rows: Any = None) -> str:
        """Write a C source and its header, and return usage notes. `int8` is calibrated and tested on `rows`."""
        from netsize.export.c import export_c

        if not int8:
            return export_c(self.build_export_model(), Path(path), None)
        if rows is None:
            raise UserError("int8: give `rows` with their targets, to set the integers' ranges and measure the error.")
        labeled_rows = self.task.label_rows(self.schema.read_with_targets(rows))
        check_target_domain(self.task, labeled_rows.targets)
        values = np.hstack([labeled_rows.features, self.task.transform_targets(labeled_rows.targets)])
        return export_c(self.build_export_model(), Path(path), (values, values))

    def _parse_rows(self, rows: Any, dates: str | None, layout: LayoutOptions) -> ParsedRows:
        if dates not in (None, "day-first", "month-first"):
            raise UserError(f"dates: write 'day-first' or 'month-first', not {dates!r}.")
        return self.schema.read_rows(rows, dates, None if layout is None else parse_layout(layout))

    def _read_values(
        self, rows: Any, dates: str | None, layout: LayoutOptions, with_range_notes: bool = True
    ) -> np.ndarray:
        parsed_rows = self._parse_rows(rows, dates, layout)
        if with_range_notes:
            self.add_range_notes(parsed_rows, self.measure_excess(parsed_rows.values))
        _emit_warnings(parsed_rows.notes)
        return parsed_rows.values

    def _predict_rows(
        self, rows: Any, dates: str | None, layout: LayoutOptions, level: float | None = None
    ) -> Predictions:
        parsed_rows = self._parse_rows(rows, dates, layout)
        predictions = self.predict_with_range(parsed_rows.values, level)
        self.add_range_notes(parsed_rows, predictions.excess)
        _emit_warnings(parsed_rows.notes)
        return predictions

    def _check_has_intervals(self) -> None:
        if self.schema.classes:
            raise UserError("interval: this net predicts classes, and its probabilities say how sure it is. Use those.")
        if not self.intervals:
            raise UserError("interval: this model has no error bars. Only a search gives them; run one on its table.")

    @cached_property
    def _kernel(self) -> "PredictionKernel":
        from netsize.model.prediction_kernel import PredictionKernel

        return PredictionKernel(self.preprocessor, self.shape, self.weights, self.range_check)

    def _convert_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """Return the result of `predict_values` for the net's `outputs`."""
        preprocessor = self.preprocessor
        predictions = self.task.compute_predictions(outputs, preprocessor.target_offset, preprocessor.target_scale)
        return predictions if self.prediction_bounds is None else predictions.clip(*self.prediction_bounds)

    def _compute_interval_bounds(
        self, values: np.ndarray, predictions: np.ndarray, excess: np.ndarray, level: float
    ) -> np.ndarray:
        """Return [lower or upper, row] or [lower or upper, row, target], on the scale of `predict_values`."""
        features = self.preprocessor.transform_features(values)
        pairs = zip(self.intervals, predictions.reshape(len(values), -1).T, strict=True)
        extents = [intervals.predict_extents(features, predicted, level) for intervals, predicted in pairs]
        sign_bounds = None if self.schema.target_transform else self.prediction_bounds  # a logarithm may have any sign
        bounds = compute_interval_bounds(extents, excess, self.preprocessor.target_scale, sign_bounds)
        return np.reshape(bounds, (2, *predictions.shape))

    def _measure_batch_excess(self, values: np.ndarray) -> np.ndarray:
        column_excess = self.range_check.measure_column_excess(values)
        category_indices = [index for index, column in enumerate(self.schema.columns) if column.kind == "category"]
        if category_indices:
            column_excess[:, category_indices] = UNKNOWN_VALUE_EXCESS * (column_excess[:, category_indices] > 0)
        excess = column_excess.max(axis=1)
        if not len(self.range_check.box_weights):
            return excess
        features = self.preprocessor.transform_features(values)
        return np.maximum(excess, self.range_check.measure_joint_excess(features))


def _split_batches(rows: np.ndarray) -> list[np.ndarray]:
    return split_rows(rows, BATCH_ROWS)


def _emit_warnings(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=4)  # the caller of the public method


def parse_class_labels(classes: list[str]) -> np.ndarray:
    """Return `classes` as booleans, integers or floats if they are written as such, and otherwise as text."""
    labels = np.array(classes)
    if set(labels) == {"False", "True"}:
        return labels == "True"
    for dtype in (int, float):
        with suppress(ValueError, OverflowError):
            numbers = labels.astype(dtype)
            if list(map(format_class_label, numbers.tolist())) == classes:  # 007 stays text
                return numbers
    return labels
