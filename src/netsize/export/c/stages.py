"""The preprocessing steps in C. A stage is one loop of net_encode, over all features that have one type of step.

To support a new step, add a Stage here, list it in one of the tuples at the end, and add its macros to
templates/stages.c.jinja.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from netsize.export.c.fixed_point import MISSING_VALUE, FixedPoint, Quantizer, quantize_factor
from netsize.export.c.keys import PackedKeys, fill_key_gaps, pack_float_keys, pack_integer_keys
from netsize.export.c.tables import Record, Tables, build_record_table, downcast
from netsize.preprocessing.array_ops import NUMPY_OPS
from netsize.preprocessing.bins import BIN_EDGE_STEP, Bins
from netsize.preprocessing.encoding import MAX_ONE_HOT_CATEGORIES
from netsize.preprocessing.features import Feature, StepType, apply_steps
from netsize.preprocessing.steps import (
    TABLE_STEP,
    CategoryEncode,
    Clip,
    CyclicEncode,
    Impute,
    KeyIndex,
    MissingIndicator,
    OneHotEncode,
    PiecewiseLinear,
    Quantize,
    SmoothClip,
    Step,
    TargetEncode,
    smooth_clip,
)

MAX_FLOAT32 = float(np.finfo(np.float32).max)
SINE_PERIOD = 8  # in the units of the sine table's argument
TABLE_STEP_BITS = 7  # TABLE_STEP is an integer with this many fraction bits
BIN_EDGE_BITS = round(-np.log2(BIN_EDGE_STEP))  # the fraction bits of an edge's code

Converter = Callable[[Any], Any]  # from float64 feature values to the type of the net's inputs


class IntegerState(NamedTuple):
    """The arguments of a stage's integer simulation. Every array is int64."""

    fixed_point: FixedPoint
    tables: Tables
    columns: np.ndarray  # [row, column], quantized
    inputs: np.ndarray  # [row, input], written in place


@dataclass(frozen=True)
class Stage(ABC):
    name: ClassVar[str]  # of its table of records, its macros and its part in footprint.csv
    step_types: ClassVar[tuple[type[Step], ...]]  # that it computes. A stage that reads a column also computes Scale

    features: list[Feature]
    input_indices: list[int]  # of each feature in the C source

    @abstractmethod
    def build_float_tables(self, origins: list[float] | None) -> Tables:
        """Return the constants of the float macro. `origins[column]`, if given, are subtracted from raw values."""

    @abstractmethod
    def build_integer_tables(self, fixed_point: FixedPoint, quantizers: list[Quantizer]) -> Tables:
        """Return the constants of the integer macro, for raw values that were converted by `quantizers[column]`."""

    def tabulate_functions(self, fixed_point: FixedPoint) -> Tables:
        """Return the function tables that the integer macro interpolates."""
        return {}

    @abstractmethod
    def simulate(self, state: IntegerState) -> np.ndarray:
        """Return the values[row, feature] that the integer macro writes at `input_indices`."""

    def _read_columns(self, state: IntegerState) -> tuple[np.ndarray, np.ndarray]:
        """Return this stage's records, and the values[row, feature] of the columns that they name."""
        records = state.tables[self.name]
        return records, state.columns[:, records["column"]]


class ContinuousStage(Stage):
    """Encodes a column as a continuous value, which the stages in TRANSFORM_STAGES may then change."""

    @abstractmethod
    def compute_sensitivity(self, feature: Feature) -> float:
        """Return the feature's change per unit of its column, in standard deviations or radians."""

    def _read_imputed_columns(self, state: IntegerState) -> tuple[np.ndarray, np.ndarray]:
        records, values = self._read_columns(state)
        return records, np.where(values == MISSING_VALUE, records["fill_value"], values)

    def _simulate_scale(self, values: np.ndarray, state: IntegerState) -> np.ndarray:
        records = state.tables[self.name]
        return state.fixed_point.saturate((values - records["offset"]) * records["multiplier"] >> records["shift"])


class NumericStage(ContinuousStage):
    name = "numeric_features"
    step_types = Impute, Clip

    @property
    def has_clip_bounds(self) -> bool:
        return any(np.isfinite(_get_clip(feature).lower) for feature in self.features)

    @property
    def has_unclipped_features(self) -> bool:
        return any(np.isinf(_get_clip(feature).lower) for feature in self.features)

    def compute_sensitivity(self, feature: Feature) -> float:
        return _get_inverse_scale(feature)

    def build_float_tables(self, origins: list[float] | None) -> Tables:
        has_clip_bounds = self.has_clip_bounds
        records = []
        for feature in self.features:
            origin = float(downcast(origins[feature.column_index])) if origins else 0.0
            record: Record = {"column": feature.column_index}
            if has_clip_bounds:
                record["low"] = max(_get_clip(feature).lower - origin, -MAX_FLOAT32)
                record["high"] = min(_get_clip(feature).upper - origin, MAX_FLOAT32)
            record["fill_value"] = _require_step(feature, Impute).fill_value - origin
            record["offset"] = feature.scaling.offset - origin
            record["inverse_scale"] = _get_inverse_scale(feature)
            if origins:
                record["origin"] = origin
            records.append(record)
        return build_record_table(self.name, records)

    def build_integer_tables(self, fixed_point: FixedPoint, quantizers: list[Quantizer]) -> Tables:
        has_clip_bounds = self.has_clip_bounds
        records = []
        for feature in self.features:
            quantizer = quantizers[feature.column_index]
            record: Record = {"column": feature.column_index}
            if has_clip_bounds:
                record |= quantizer.quantize_bounds(_get_clip(feature).lower, _get_clip(feature).upper)
            record["fill_value"] = quantizer.quantize(_require_step(feature, Impute).fill_value)
            record["offset"] = quantizer.quantize(feature.scaling.offset)
            record |= quantize_factor(_get_inverse_scale(feature) / quantizer.scale * 2**fixed_point.fraction_bits)
            records.append(record)
        return build_record_table(self.name, records)

    def simulate(self, state: IntegerState) -> np.ndarray:
        records, values = self._read_imputed_columns(state)
        if self.has_clip_bounds:
            values = values.clip(records["low"], records["high"])
        return self._simulate_scale(values, state)


class CyclicStage(ContinuousStage):
    name = "cyclic_features"
    step_types = Impute, CyclicEncode

    def compute_sensitivity(self, feature: Feature) -> float:
        return 2 * np.pi / _require_step(feature, CyclicEncode).period

    def build_float_tables(self, origins: list[float] | None) -> Tables:
        records = []
        for feature in self.features:
            step = _require_step(feature, CyclicEncode)
            record: Record = {
                "column": feature.column_index,
                "fill_value": _require_step(feature, Impute).fill_value % step.period,
                "period": step.period,
                "phase": 2 * np.pi * step.phase,
                "offset": feature.scaling.offset,
                "inverse_scale": _get_inverse_scale(feature),
            }
            records.append(record)
        return build_record_table(self.name, records)

    def build_integer_tables(self, fixed_point: FixedPoint, quantizers: list[Quantizer]) -> Tables:
        full_angle = SINE_PERIOD << fixed_point.fraction_bits
        records = []
        for feature in self.features:
            step = _require_step(feature, CyclicEncode)
            quantizer = quantizers[feature.column_index]
            period = max(round(step.period * quantizer.scale), 1)
            phase = (quantizer.origin / step.period + step.phase) % 1
            record: Record = {
                "column": feature.column_index,
                "fill_value": quantizer.quantize(_require_step(feature, Impute).fill_value),
                "period": period,
                "phase": round(phase * full_angle),
                **quantize_factor(full_angle / period, "angle_"),
                "offset": fixed_point.quantize(feature.scaling.offset),
                **quantize_factor(_get_inverse_scale(feature)),
            }
            records.append(record)
        return build_record_table(self.name, records)

    def tabulate_functions(self, fixed_point: FixedPoint) -> Tables:
        return {"sine_table": fixed_point.tabulate(lambda x: np.sin(2 * np.pi * x / SINE_PERIOD), SINE_PERIOD)}

    def simulate(self, state: IntegerState) -> np.ndarray:
        records, values = self._read_imputed_columns(state)
        angles = values % records["period"] * records["angle_multiplier"] >> records["angle_shift"]
        angles = (angles + records["phase"]) % (SINE_PERIOD << state.fixed_point.fraction_bits)
        return self._simulate_scale(state.fixed_point.interpolate(state.tables["sine_table"], angles), state)


class FeatureValueStage(Stage):
    """A stage whose constants are feature values, so that only their type differs between the two arithmetics."""

    def build_float_tables(self, origins: list[float] | None) -> Tables:
        return self.build_tables(np.float64)

    def build_integer_tables(self, fixed_point: FixedPoint, quantizers: list[Quantizer]) -> Tables:
        return self.build_tables(fixed_point.quantize)

    @abstractmethod
    def build_tables(self, convert: Converter) -> Tables: ...


class SmoothClipStage(FeatureValueStage):
    name = "smooth_clip"
    step_types = (SmoothClip,)

    def build_tables(self, convert: Converter) -> Tables:
        if self.input_indices != list(range(len(self.features))):
            raise NotImplementedError(f"SmoothClip must apply to the first inputs, not to {self.input_indices}.")
        return {}

    def tabulate_functions(self, fixed_point: FixedPoint) -> Tables:
        return {"smooth_clip_table": fixed_point.tabulate(smooth_clip)}

    def simulate(self, state: IntegerState) -> np.ndarray:
        return state.fixed_point.interpolate_odd(state.tables["smooth_clip_table"], state.inputs[:, self.input_indices])


class SplineStage(FeatureValueStage):
    name = "splines"
    step_types = (PiecewiseLinear,)

    def build_tables(self, convert: Converter) -> Tables:
        splines = [_require_step(feature, PiecewiseLinear) for feature in self.features]
        records = []
        first_knot = 0
        for input_index, spline in zip(self.input_indices, splines, strict=True):
            last_knot = first_knot + len(spline.knots) - 1
            records.append({"input": input_index, "first_knot": first_knot, "last_knot": last_knot})
            first_knot = last_knot + 1
        return build_record_table(self.name, records) | {
            "knots": downcast(convert(np.concatenate([spline.knots for spline in splines]))),
            "knot_values": downcast(convert(np.concatenate([spline.values for spline in splines]))),
        }

    def simulate(self, state: IntegerState) -> np.ndarray:
        bits = state.fixed_point.spline_bits
        outputs = []
        for record in state.tables[self.name]:
            values = state.inputs[:, record["input"]]
            knot_range = slice(record["first_knot"], record["last_knot"] + 1)
            knots = np.pad(state.tables["knots"][knot_range], (0, 1), "edge")
            knot_values = np.pad(state.tables["knot_values"][knot_range], (0, 1), "edge")
            left_indices = (np.digitize(values, knots[:-1]) - 1).clip(0)
            fractions = ((values - knots[left_indices]).clip(0) << bits) // np.diff(knots)[left_indices].clip(1)
            outputs.append(knot_values[left_indices] + (fractions * np.diff(knot_values)[left_indices] >> bits))
        return np.transpose(outputs)


class DiscreteStage(FeatureValueStage):
    """Looks up a feature's final value. If all its features are quantized, its tables hold int8 codes of them."""

    @property
    def is_quantized(self) -> bool:
        return all(feature.get_step(Quantize) for feature in self.features)

    def build_float_tables(self, origins: list[float] | None) -> Tables:
        return self.build_tables(self._select_converter(np.float64))

    def build_integer_tables(self, fixed_point: FixedPoint, quantizers: list[Quantizer]) -> Tables:
        return self.build_tables(self._select_converter(fixed_point.quantize))

    def simulate(self, state: IntegerState) -> np.ndarray:
        entries = self._look_up_entries(state)
        if not self.is_quantized:
            return entries
        return entries * self.get_code_multiplier(state.fixed_point) >> TABLE_STEP_BITS

    def get_code_multiplier(self, fixed_point: FixedPoint) -> int:
        """Return the factor that, with a right shift by TABLE_STEP_BITS, converts a code to `fixed_point`."""
        return round(TABLE_STEP * 2 ** (fixed_point.fraction_bits + TABLE_STEP_BITS))

    @abstractmethod
    def _look_up_entries(self, state: IntegerState) -> np.ndarray:
        """Return the entries[row, feature] of this stage's tables that the integer macro selects."""

    def _select_converter(self, unquantized_converter: Converter) -> Converter:
        return _convert_to_codes if self.is_quantized else unquantized_converter


class OneHotStage(DiscreteStage):
    name = "one_hot_features"
    step_types = (OneHotEncode,)

    def build_tables(self, convert: Converter) -> Tables:
        records = []
        for feature in self.features:
            step = _require_step(feature, OneHotEncode)
            *values, unknown = _precompute_values(feature)
            seen_categories = [category for category, value in enumerate(values) if value != unknown]
            inactive_values = [values[category] for category in seen_categories if category != step.category_index]
            record: Record = {
                "column": feature.column_index,
                "category": step.category_index,
                "seen_mask": sum(1 << category for category in seen_categories),
                "active": convert(values[step.category_index]),
                "inactive": convert(inactive_values[0] if inactive_values else unknown),
                "unknown": convert(unknown),
            }
            records.append(record)
        return build_record_table(self.name, records)

    def _look_up_entries(self, state: IntegerState) -> np.ndarray:
        records, values = self._read_columns(state)
        is_seen = records["seen_mask"] >> _replace_unknown_categories(values, MAX_ONE_HOT_CATEGORIES) & 1
        seen_values = np.where(values == records["category"], records["active"], records["inactive"])
        return np.where(is_seen, seen_values, records["unknown"])


class TargetEncodingStage(DiscreteStage):
    name = "target_encodings"
    step_types = (TargetEncode,)

    def build_tables(self, convert: Converter) -> Tables:
        records = []
        all_values: list[float] = []
        for feature in self.features:
            values = _precompute_values(feature)
            record = {"column": feature.column_index, "category_count": len(values) - 1, "first_index": len(all_values)}
            records.append(record)
            all_values.extend(values)
        return build_record_table(self.name, records) | {"category_values": downcast(convert(np.array(all_values)))}

    def _look_up_entries(self, state: IntegerState) -> np.ndarray:
        records, values = self._read_columns(state)
        categories = _replace_unknown_categories(values, records["category_count"])
        return state.tables["category_values"][records["first_index"] + categories]


class KeyStage(DiscreteStage):
    """Target-encodes a number, which it finds among the column's keys by binary search."""

    name = "key_lookups"
    step_types = KeyIndex, TargetEncode

    @cached_property
    def keys_by_column(self) -> dict[int, np.ndarray]:
        """The keys that the source searches. One that the model lacks has the value of an unknown key."""
        return {feature.column_index: fill_key_gaps(_require_step(feature, KeyIndex).keys) for feature in self.features}

    def build_float_tables(self, origins: list[float] | None) -> Tables:
        packed_keys = {column: pack_float_keys(keys) for column, keys in self.keys_by_column.items()}
        return super().build_float_tables(origins) | self._build_key_tables(packed_keys)

    def build_integer_tables(self, fixed_point: FixedPoint, quantizers: list[Quantizer]) -> Tables:
        packed_keys = {
            column: pack_integer_keys(keys, quantizers[column]) for column, keys in self.keys_by_column.items()
        }
        return super().build_integer_tables(fixed_point, quantizers) | self._build_key_tables(packed_keys)

    def build_tables(self, convert: Converter) -> Tables:
        values = []
        for feature in self.features:
            searched_values = np.append(self.keys_by_column[feature.column_index], np.nan)
            indices = NUMPY_OPS.find_keys(searched_values[:, None], [_require_step(feature, KeyIndex).keys])
            values.append(_precompute_values(feature)[indices[:, 0].astype(np.intp)])
        return {"key_values": downcast(convert(np.concatenate(values)))}

    def _build_key_tables(self, packed_keys: dict[int, PackedKeys]) -> Tables:
        """Return the records, and the codes of each column once. A `first_key` of -1 stands for consecutive codes."""
        stored_codes: list[float] = []
        first_keys = {}
        for column, packed in packed_keys.items():
            if not packed.is_consecutive:
                first_keys[column] = len(stored_codes)
                stored_codes.extend(packed.codes.tolist())
        records = []
        first_index = 0
        for feature in self.features:
            fields, codes = packed_keys[feature.column_index]
            record = {"column": feature.column_index, "key_count": len(codes), "first_index": first_index} | fields
            if stored_codes:
                record["first_key"] = first_keys.get(feature.column_index, -1)
            records.append(record)
            first_index += len(codes) + 1
        return build_record_table(self.name, records) | ({"key_codes": downcast(stored_codes)} if stored_codes else {})

    def _look_up_entries(self, state: IntegerState) -> np.ndarray:
        records, all_values = self._read_columns(state)
        entries = []
        for record, values in zip(records, all_values.T, strict=True):
            codes = np.arange(record["key_count"])
            if "key_codes" in state.tables and record["first_key"] >= 0:
                codes = state.tables["key_codes"][record["first_key"] + codes]
            keys = record["origin"] + record["step"] * codes
            indices = np.searchsorted(keys + record["tolerance"], values)
            is_found = values >= np.append(keys, 0)[indices] - record["tolerance"]
            entries.append(state.tables["key_values"][record["first_index"] + np.where(is_found, indices, len(keys))])
        return np.transpose(entries)


class MissingIndicatorStage(DiscreteStage):
    name = "missing_indicators"
    step_types = (MissingIndicator,)

    def build_tables(self, convert: Converter) -> Tables:
        records = []
        for feature in self.features:
            present, missing = convert(_precompute_values(feature))
            records.append({"column": feature.column_index, "present": present, "missing": missing})
        return build_record_table(self.name, records)

    def _look_up_entries(self, state: IntegerState) -> np.ndarray:
        records, values = self._read_columns(state)
        return np.where(values == MISSING_VALUE, records["missing"], records["present"])


@dataclass(frozen=True)
class BinStage(Stage):
    """Appends the ramps of the bins, after all other stages. `features` has an entry for each bin."""

    name = "bins"
    step_types = ()

    source_indices: np.ndarray  # [bin], of its feature among the inputs of the C source
    bins: Bins

    def build_float_tables(self, origins: list[float] | None) -> Tables:
        edges = np.transpose([self.bins.lower_codes, self.bins.upper_codes])
        return {"bin_inputs": downcast(self.source_indices), "bin_edges": edges.astype(np.int16)}

    def build_integer_tables(self, fixed_point: FixedPoint, quantizers: list[Quantizer]) -> Tables:
        return self.build_float_tables(None)

    def get_factors(self, fixed_point: FixedPoint) -> tuple[int, int]:
        """Return the factors that give a `fixed_point` value and an edge's code the same number of fraction bits."""
        bits = max(fixed_point.fraction_bits, BIN_EDGE_BITS)
        return 2 ** (bits - fixed_point.fraction_bits), 2 ** (bits - BIN_EDGE_BITS)

    def simulate(self, state: IntegerState) -> np.ndarray:
        value_factor, edge_factor = self.get_factors(state.fixed_point)
        lower, upper = state.tables["bin_edges"].T * edge_factor
        values = (state.inputs[:, state.tables["bin_inputs"]] * value_factor).clip(lower, upper)
        return ((values - lower) << state.fixed_point.fraction_bits) // (upper - lower)


def _require_step(feature: Feature, step_type: type[StepType]) -> StepType:
    [step] = (step for step in feature.steps if isinstance(step, step_type))
    return step


def _get_clip(feature: Feature) -> Clip:
    return feature.get_step(Clip) or Clip(-np.inf, np.inf)


def _get_inverse_scale(feature: Feature) -> float:
    return 1 / feature.scaling.scale


def _precompute_values(feature: Feature) -> np.ndarray:
    """Return the float64 final value of a discrete `feature` for each entry of its table, or for [present, missing]."""
    if feature.get_step(Quantize):  # in float64, a value could round to another code than the model's
        return feature.compute_final_table().astype(np.float64)
    lookup = feature.get_step(CategoryEncode)
    encoded_values = lookup.table if lookup else np.array([0.0, 1.0])
    return apply_steps(feature.final_steps, (encoded_values - feature.scaling.offset) * _get_inverse_scale(feature))


def _convert_to_codes(values: Any) -> Any:
    return np.rint(values / TABLE_STEP).astype(np.int64)


def _replace_unknown_categories(values: np.ndarray, category_count: Any) -> np.ndarray:
    return np.where((values >= 0) & (values < category_count), values, category_count)


# net_encode runs the stages in the order of these tuples, and then BinStage.
CONTINUOUS_STAGES = NumericStage, CyclicStage
TRANSFORM_STAGES = SmoothClipStage, SplineStage  # the final steps of the continuous features
DISCRETE_STAGES = OneHotStage, TargetEncodingStage, KeyStage, MissingIndicatorStage  # tables of final values
