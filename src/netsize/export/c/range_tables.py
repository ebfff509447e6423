"""The constants of net_check, in float and in integer arithmetic."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from netsize.export.c.fixed_point import MAX_INT32, FixedPoint, Quantizer
from netsize.export.c.layout import InputLayout
from netsize.export.c.tables import Tables, build_record_table, downcast
from netsize.export.export_model import ExportModel

BOX_BITS = 12  # the fraction bits of a distance from a box's centre, in half-widths
MAX_BOX_WEIGHT_BITS = 24  # so that 500 products with inputs of 30 bits fit in a sum of 64


class CheckResult(IntEnum):
    """The return value of net_check: the first of its tests that a row fails."""

    IN_RANGE = 0
    COLUMN_OUT_OF_RANGE = 1
    OUTSIDE_BOXES = 2
    SATURATED = 3


class Boxes(NamedTuple):
    input_indices: np.ndarray  # of the inputs with a nonzero weight, in the layout's order
    weights: np.ndarray  # [box, direction, such an input]
    biases: np.ndarray  # [box, direction]


def get_boxes(model: ExportModel, layout: InputLayout) -> Boxes | None:
    check = model.range_check
    if not len(check.box_weights):
        return None
    weights = check.box_weights[:, layout.feature_order].transpose(0, 2, 1).astype(np.float64)
    input_indices = np.flatnonzero(weights.any(axis=(0, 1)))
    return Boxes(input_indices, weights[..., input_indices], check.box_biases.astype(np.float64))


def build_float_column_checks(model: ExportModel, layout: InputLayout, float_type: type) -> Tables:
    check = model.range_check
    max_magnitude = float(np.finfo(float_type).max)
    lower, upper = check.column_bounds.clip(-max_magnitude, max_magnitude)
    records = [
        {"column": index, "allows_missing": int(check.allows_missing[index]), "low": lower[index], "high": upper[index]}
        for index in layout.checked_columns
    ]
    return build_record_table("column_checks", records, float_type)


def build_float_boxes(model: ExportModel, layout: InputLayout) -> Tables:
    boxes = get_boxes(model, layout)
    if boxes is None:
        return {}
    tables = {"box_inputs": boxes.input_indices, "box_weights": boxes.weights, "box_biases": boxes.biases}
    return {name: downcast(table) for name, table in tables.items()}


def build_integer_column_checks(model: ExportModel, layout: InputLayout, quantizers: list[Quantizer]) -> Tables:
    """Return bounds for every column that is read: ±MAX_INT32 may have saturated, so only a category may equal it."""
    check = model.range_check
    records = []
    for index in layout.read_columns:
        max_magnitude = MAX_INT32 if model.preprocessor.columns[index].categories else MAX_INT32 - 1
        lower, upper = check.column_bounds[:, index]
        bounds = quantizers[index].quantize_bounds(lower, upper, max_magnitude)
        records.append({"column": index, "allows_missing": int(check.allows_missing[index])} | bounds)
    return build_record_table("column_checks", records)


def build_integer_boxes(model: ExportModel, layout: InputLayout, fixed_point: FixedPoint) -> Tables:
    """Return boxes that contain the inputs if abs((inputs @ weights >> shift) + bias) <= 2 ** BOX_BITS throughout."""
    boxes = get_boxes(model, layout)
    if boxes is None:
        return {}
    max_weight = 2 ** (min(2 * fixed_point.precision.weight_bits, MAX_BOX_WEIGHT_BITS) - 1) - 1
    magnitudes = abs(boxes.weights).max(axis=2).clip(2.0**-BOX_BITS)
    shifts = (np.floor(np.log2(max_weight / magnitudes)) + fixed_point.fraction_bits - BOX_BITS).clip(0)
    tables = {
        "box_inputs": boxes.input_indices,
        "box_weights": boxes.weights * 2.0 ** (shifts[..., None] - fixed_point.fraction_bits + BOX_BITS),
        "box_shifts": shifts,
        "box_biases": boxes.biases * 2.0**BOX_BITS,
    }
    return {name: downcast(np.round(table).astype(np.int64)) for name, table in tables.items()}
