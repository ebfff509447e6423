"""The C export at the boundaries of a model's range: missing codes, prediction bounds and the range check."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from helpers.c_export import (
    STRICT_FLAGS,
    build_source,
    compile_source,
    generate_model_and_values,
    generate_source,
    write_source,
)
from helpers.random_models import COLUMN_KINDS

from netsize.export.c.integer_simulator import IntegerSimulator
from netsize.export.c.range_tables import CheckResult
from netsize.preprocessing.preprocessor import Preprocessor
from netsize.preprocessing.range_check import RangeCheck

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
FLOAT_AND_INT8 = pytest.mark.parametrize("precision", [None, 0], ids=["float", "int8"])


def compile_model(model, values, precision, directory):
    source = build_source(model, values, precision)
    return compile_source(source, directory), source


def remove_range_check(model):
    column_count = len(model.schema.columns)
    unbounded = np.tile([[-np.inf], [np.inf]], column_count)
    return replace(model, range_check=RangeCheck(unbounded, np.ones(column_count, bool)))


@pytest.mark.parametrize("precision", [None, 1], ids=["float", "integer"])
@pytest.mark.parametrize("suffix", ["", "_double"])
def test_predict_declared_code_is_missing_only_in_number_columns(tmp_path, precision, suffix):
    model, values = generate_model_and_values(0, ["number", "rare", "offset" if suffix else "number"])
    model = replace(model, schema=replace(model.schema, missing_values=[0, "-9999.9", "unset", 1e300]))
    compiled, _ = compile_model(model, values, precision, tmp_path)
    typical_value = values[0, 2]
    rows = np.array([[0, 0, typical_value], [-9999.9, 0, 0], [1e-20, 0, typical_value], [-9999, 0, -9999.9]])
    expected_values = np.array([[np.nan, 0, typical_value], [np.nan, 0, np.nan], rows[2], [-9999, 0, np.nan]])
    expected = model.predict_values(expected_values)
    assert abs(expected[0] - expected[2]) > 0.01 * model.preprocessor.target_scale[-1]
    np.testing.assert_allclose(
        compiled.predict(rows, suffix)[:, 0], expected, atol=1e-3 * model.preprocessor.target_scale[-1]
    )
    np.testing.assert_array_equal(compiled.check_range(rows, suffix) == 0, model.measure_excess(expected_values) == 0)
    assert compiled.library.net_self_check() == 0


def test_predict_integer_quantized_code_is_missing(tmp_path):
    model, values = generate_model_and_values(0, ["number"] * 2)
    compiled, _ = compile_model(replace(model, schema=replace(model.schema, missing_values=[0])), values, 0, tmp_path)
    coded, missing, smallest = compiled.predict([[0, 0], [-(2**31), -(2**31)], [1, 1]], "_integer")
    assert coded == missing != smallest


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("precision", "offset"),
    [(None, 0.3), (0, 0.3), (None, 123456.789), (0, 700.3)],
    ids=["float", "int8", "float with origin", "int8 with origin"],
)
def test_predict_bound_of_zero_is_never_crossed(tmp_path, precision, sign, offset):
    model, values = generate_model_and_values(0, ["number"] * 3, activation="relu", depth=1)
    preprocessor = replace(model.preprocessor, target_offset=np.array([sign * offset]))
    model = replace(model, preprocessor=preprocessor, prediction_bounds=None)
    weights = model.weights.copy()
    weights[-1] = 0
    weights[-1] = (
        -np.median(replace(model, weights=weights).predict_values(values)) / model.preprocessor.target_scale[-1]
    )
    model = replace(model, weights=weights, prediction_bounds=np.sort([[0], [2 * sign * offset]], axis=0))
    is_at_bound = model.predict_values(values) == 0
    assert is_at_bound.mean() > 0.3
    compiled, source = compile_model(model, values, precision, tmp_path)
    for suffix in {"", "_double" * source.has_double}:
        outputs = sign * compiled.predict(values, suffix)
        assert outputs.min() >= 0 and np.median(outputs[is_at_bound]) < 1e-6 * offset
    if source.integer_net:
        assert (sign * IntegerSimulator(source.integer_net).predict_values(values)).min() >= 0


@FLOAT_AND_INT8
def test_check_jointly_out_of_range_row_is_flagged(tmp_path, precision):
    model, values = generate_model_and_values(0, ["number"] * 3)
    compiled, _ = compile_model(model, values, precision, tmp_path)
    values = values[~np.isnan(values).any(axis=1)]
    mismatched = np.array([[values[:, 0].max(), values[:, 1].min(), values[0, 2]]])
    assert not compiled.check_range(values).any()
    assert compiled.check_range(mismatched) == CheckResult.OUTSIDE_BOXES


@pytest.mark.parametrize("precision", [0, 1, 2])
@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "tanh"])
def test_check_saturated_row_is_flagged(tmp_path, activation, precision):
    model, values = generate_model_and_values(0, ["number"] * 3, activation=activation, skip=True, depth=3)
    encoders = [replace(encoder, limits=[]) for encoder in model.preprocessor.encoders]
    preprocessor = Preprocessor.from_encoders(encoders, target_count=1)
    preprocessor = preprocessor.replace_scaling(model.preprocessor.offset, model.preprocessor.scale)
    model = replace(model, preprocessor=preprocessor, prediction_bounds=None)
    model = remove_range_check(replace(model, weights=2 * model.weights))
    compiled, _ = compile_model(model, values, precision, tmp_path)
    rng = np.random.default_rng(0)
    rows = values * rng.choice([-1, 1], values.shape) * 10 ** rng.uniform(0, 4, (len(values), 1))
    rows = np.concatenate([values, rows]).astype(np.float32).astype(float)
    is_flagged = compiled.check_range(rows) != 0
    expected = model.predict_values(rows)
    scales = np.ptp(expected[: len(values)]) + abs(expected)
    errors = abs(compiled.predict(rows)[:, 0] - expected) / scales
    assert is_flagged.any() and not is_flagged[: len(values)].any()
    assert errors[~is_flagged].max() < (0.5 if activation == "tanh" else 0.05, 0.01, 0.01)[precision]


@FLOAT_AND_INT8
@pytest.mark.parametrize("table_name", ["box_biases", "column_checks"])
def test_self_check_changed_range_table_fails(tmp_path, precision, table_name):
    source = generate_source(0, precision, kinds=["number"] * 3)
    table = source.range_tables[table_name]
    if table_name == "box_biases":
        table += abs(table).max() + 1
    else:
        table["high"] = table["low"]
    assert compile_source(source, tmp_path).library.net_self_check() > 0


@FLOAT_AND_INT8
def test_no_check_definition_removes_check_and_constants(tmp_path, precision):
    write_source(generate_source(1, precision, kinds=list(COLUMN_KINDS)), tmp_path)
    symbols = {}
    for option in ("DEFAULT", "NET_NO_CHECK"):
        subprocess.run(
            ["gcc", "-c", "-DNET_SELF_CHECK", f"-D{option}", *STRICT_FLAGS, "net.c"], cwd=tmp_path, check=True
        )
        symbols[option] = subprocess.check_output(["nm", tmp_path / "net.o"], text=True)
    for name in ("net_check", "net_box_weights", "net_column_checks"):
        assert name in symbols["DEFAULT"] and name not in symbols["NET_NO_CHECK"]


@FLOAT_AND_INT8
def test_check_without_constants_accepts_typical_rows(tmp_path, precision):
    model, values = generate_model_and_values(2, ["few", "clock"])
    compiled, _ = compile_model(remove_range_check(model), values, precision, tmp_path)
    assert not compiled.check_range(values).any() and compiled.library.net_self_check() == 0
