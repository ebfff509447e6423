"""The C export, compiled and compared with the model."""

import ctypes
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from helpers.c_export import (
    STRICT_FLAGS,
    build_source,
    compile_source,
    compile_strictly,
    generate_model_and_values,
    generate_source,
    write_source,
)
from helpers.random_models import COLUMN_KINDS, KEY_KINDS, add_unusual_values, generate_export_model
from hypothesis import given, settings
from hypothesis import strategies as st

from netsize import UserError
from netsize.export.c import export_c, syntax
from netsize.export.c.fixed_point import PRECISIONS, SPARSE_PRECISIONS
from netsize.export.c.integer_simulator import IntegerSimulator
from netsize.nn.activations import ACTIVATIONS
from netsize.nn.losses import Link
from netsize.nn.mlp import get_layers
from netsize.preprocessing.range_check import RangeCheck, measure_box_distances

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
COMPILERS = [("gcc", "c", "c99"), ("clang", "c", "c99"), ("g++", "c++", "c++11"), ("clang++", "c++", "c++20")]
UNEQUAL_LAYERS = {"width": 9, "depth": 3, "layer_widths": (6, 9, 4), "skip": False}
SPECIAL_NAMES = [
    "*/ int broken; /*",
    'a"b\\',
    "line\nbreak",
    "??/",
    "价格 €",
    "",
    "A+",
    "A-",
    "a",
    "A",
    "%s\0",
    "x" * 5000,
]


def compute_relative_errors(model, outputs, rows):
    expected = model.predict_values(rows).reshape(outputs.shape)
    return abs(outputs - expected) / (model.preprocessor.target_scale + abs(expected - expected.mean(axis=0)))


def assert_check_agrees(model, results, rows, tolerance):
    """`tolerance` is how far a row may be from a box's boundary, in half-widths, and still get either result."""
    check = model.range_check
    is_decisive = np.ones(len(rows), bool)
    if len(check.box_weights):
        distances = measure_box_distances(
            model.preprocessor.transform_features(rows), check.box_weights, check.box_biases
        )
        is_decisive = abs(distances - 1) > tolerance
    assert is_decisive.mean() > 0.9
    np.testing.assert_array_equal(results[is_decisive] == 0, model.measure_excess(rows)[is_decisive] == 0)


def list_cases(random_count):
    """Return (seed, options) for keys, for every activation with every other kind of column, and for random models.

    Two nets with unequal layers follow, and then the first cases with sparse nets.
    """
    cases = [(3, {"kinds": ["number", *KEY_KINDS], "width": 4})]
    cases += [(seed, {"kinds": list(COLUMN_KINDS), "activation": name}) for seed, name in enumerate(ACTIVATIONS)]
    cases += [(seed, {}) for seed in range(10, 10 + random_count)]
    sparse_cases = [(seed, options | {"is_sparse": True}) for seed, options in cases]
    cases += [(1, UNEQUAL_LAYERS), (2, UNEQUAL_LAYERS)]
    return cases + sparse_cases[:2] + [pytest.param(*case, marks=pytest.mark.slow) for case in sparse_cases[2:]]


@pytest.mark.parametrize(("seed", "options"), list_cases(16))
def test_float_source_matches_model(tmp_path, seed, options):
    model, values = generate_model_and_values(seed, **options)
    source = build_source(model, values, None)
    compiled = compile_source(source, tmp_path)
    rows = add_unusual_values(values, seed)
    rounded = rows.astype(np.float32).astype(float)
    assert compute_relative_errors(model, compiled.predict(rounded), rounded).max() < 2e-5
    assert compute_relative_errors(model, compiled.predict_batch(rounded), rounded).max() < 2e-5
    assert compiled.library.net_self_check() == 0
    assert_check_agrees(model, compiled.check_range(rounded), rounded, 1e-4)
    if source.has_double:
        assert compute_relative_errors(model, compiled.predict(rows, "_double"), rows).max() < 2e-5
        assert_check_agrees(model, compiled.check_range(rows, "_double"), rows, 1e-4)


@pytest.mark.parametrize(("seed", "options"), list_cases(19))
def test_integer_source_matches_simulator_exactly_and_model_closely(tmp_path, seed, options):
    precision = seed % len(SPARSE_PRECISIONS if options.get("is_sparse") else PRECISIONS)
    model, values = generate_model_and_values(seed, **options)
    source = build_source(model, values, precision)
    compiled = compile_source(source, tmp_path)
    simulator = IntegerSimulator(source.integer_net)
    rows = add_unusual_values(values, seed)
    extremes = np.random.default_rng(seed).choice([-(2**31), 1 - 2**31, -1, 0, 2**31 - 1], (50, values.shape[1]))
    columns = np.concatenate([simulator.quantize_columns(rows), extremes])
    np.testing.assert_array_equal(compiled.predict(columns, "_integer"), simulator.predict_integers(columns))
    np.testing.assert_array_equal(compiled.check_range(columns, "_integer"), simulator.check_range(columns))
    assert compiled.library.net_self_check() == 0

    suffix = "_double" if source.has_double else ""
    if not source.has_double:
        rows = rows.astype(np.float32).astype(float)
    assert_check_agrees(model, compiled.check_range(rows, suffix), rows, 1e-3)
    tolerance = [0.01, 1e-4, 5e-6][precision]
    if model.shape.link is Link.SOFTMAX:
        tolerance += 2e-4  # probabilities have four decimals
    assert compute_relative_errors(model, compiled.predict(values, suffix), values).mean() < tolerance


@pytest.mark.parametrize("precision", [None, 0], ids=["float", "int8"])
def test_self_check_changed_weight_fails(tmp_path, precision):
    source = generate_source(0, precision)
    source.tables["weights"][-3:] *= -1
    assert compile_source(source, tmp_path).library.net_self_check() > 0


def generate_model_with_special_names():
    model, values = generate_export_model(3, ["many", "few", "number", "number", "offset", "date"])
    names = [*SPECIAL_NAMES[:5], "*/"]
    columns = [replace(column, name=name) for column, name in zip(model.schema.columns, names, strict=True)]
    columns[0] = replace(columns[0], categories=[*SPECIAL_NAMES, *map(str, range(28))])
    encoders = [
        replace(encoder, column=column) for encoder, column in zip(model.preprocessor.encoders, columns, strict=True)
    ]
    schema = replace(model.schema, columns=columns, targets=["/*"], classes=SPECIAL_NAMES[:4])
    return replace(model, schema=schema, preprocessor=replace(model.preprocessor, encoders=encoders)), values


@pytest.mark.parametrize(("compiler", "language", "standard"), COMPILERS)
def test_export_special_characters_compile_and_round_trip(tmp_path, compiler, language, standard):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    model, values = generate_model_with_special_names()
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "my-net.h"
        int main(void) {
            const char *names[] = MY_NET_NAMES_OF_OUTPUTS;
            for (int index = 0; index < MY_NET_OUTPUTS; index++) printf("%s|", names[index]);
            return my_net_self_check() + (MY_NET_LABEL_INT_BROKEN_27 != 39) + (MY_NET_COLUMNS != 6);
        }\n""")
    for rows in (None, (values, values)):
        export_c(model.build_export_model(), tmp_path / "my-net.c", rows)
        flags = [f"-std={standard}", "-x", language, "-O2", "-DMY_NET_SELF_CHECK", *STRICT_FLAGS]
        subprocess.run([compiler, *flags, "my-net.c", "main.c", "-lm"], cwd=tmp_path, check=True)
        assert subprocess.check_output([tmp_path / "a.out"]).decode().split("|")[:-1] == SPECIAL_NAMES[:4]


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.lists(st.text('*/\\?"\n_ aA1é'), max_size=6))
def test_identifiers_and_comments_arbitrary_text_is_safe(names):
    identifiers = syntax.create_identifiers(names, set(), "NET")
    assert len(set(identifiers)) == len(names) and all(
        identifier.isascii() and identifier.isidentifier() for identifier in identifiers
    )
    assert not any(sequence in syntax.quote_for_comment(name) for name in names for sequence in ("*", "??", "\n"))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("-1|1|+2|\N{MINUS SIGN}3.5|-.5", "MINUS_1|1|PLUS_2|MINUS_3_5|MINUS_5"),
        ("A+|A-|A|ER+/PR-|C++|-|+", "A_PLUS|A_MINUS|A|ER_PLUS_PR_MINUS|C_PLUS_PLUS|MINUS|PLUS"),
        ("<=50K|>50K|< 5|≥ -5|(-5,0]", "LE_50K|GT_50K|LT_5|GE_MINUS_5|MINUS_5_0"),
        ("x-ray|1-5|10 - 20|a+b|<b>|2020-01-02|a--c", "X_RAY|1_5|10_20|A_B|B|2020_01_02|A_C"),
    ],
)
def test_identifiers_signs_are_spelled_and_hyphens_are_not(labels, expected):
    assert syntax.create_identifiers(labels.split("|"), set(), "NET") == [f"NET_{name}" for name in expected.split("|")]


@pytest.mark.parametrize(("compiler", "language", "standard"), [COMPILERS[0], COMPILERS[2]])
@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("is_sparse", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_two_sources_compile_in_one_translation_unit(tmp_path, is_sparse, int8, compiler, language, standard):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    kinds = [*COLUMN_KINDS, *KEY_KINDS] if is_sparse else list(COLUMN_KINDS)
    model, values = generate_export_model(1, kinds, is_sparse=is_sparse, activation="silu", width=4)
    for name in ("size", "price"):  # stdint.h has macros that start with SIZE_
        export_c(model.build_export_model(), tmp_path / f"{name}.c", (values, values) if int8 else None)
    (tmp_path / "main.c").write_text("""
        #define SIZE_SELF_CHECK
        #define PRICE_SELF_CHECK
        #include "size.c"
        #include "price.c"
        int main(void) { return size_self_check() + price_self_check(); }\n""")
    subprocess.run(
        [compiler, f"-std={standard}", "-x", language, *STRICT_FLAGS, "main.c", "-lm"], cwd=tmp_path, check=True
    )
    assert subprocess.run([tmp_path / "a.out"]).returncode == 0


@pytest.mark.parametrize("precision", [0, 1, 2])
def test_integer_source_paired_and_zero_units_compute_linear_model(tmp_path, precision):
    model, values = generate_model_and_values(1, ["number"] * 3, activation="relu", width=8, depth=1, skip=False)
    weights = model.weights.copy()
    hidden_layer, output_layer = get_layers(weights, model.shape)
    hidden_layer[:, 2:4] = -hidden_layer[:, :2]
    hidden_layer[:, 4:] = 0
    output_layer[:] = 0
    output_layer[:4] = np.vstack([np.eye(2), -np.eye(2)])
    model = replace(model, weights=weights, prediction_bounds=None)
    compiled = compile_source(build_source(model, values, precision), tmp_path)
    preprocessor = model.preprocessor
    scaled_outputs = preprocessor.transform(values) @ hidden_layer[:-1, :2] + hidden_layer[-1, :2]
    expected = scaled_outputs * preprocessor.target_scale + preprocessor.target_offset
    tolerance = [0.05, 1e-3, 1e-4][precision] * preprocessor.target_scale[-1]
    np.testing.assert_allclose(compiled.predict(values), expected, atol=tolerance)
    np.testing.assert_array_equal(compiled.check_range(values) == 0, model.measure_excess(values) == 0)
    assert compiled.library.net_self_check() == 0


def test_float_source_imports_only_math_and_has_no_mutable_state(tmp_path):
    write_source(generate_source(1, None, kinds=list(COLUMN_KINDS)), tmp_path)
    subprocess.run(["gcc", "-c", "-fno-stack-protector", "net.c"], cwd=tmp_path, check=True)
    symbols = [
        line.split()[-2:] for line in subprocess.check_output(["nm", tmp_path / "net.o"], text=True).splitlines()
    ]
    assert {kind for kind, _ in symbols} <= set("rtTU")
    assert {name for kind, name in symbols if kind == "U"} <= {"expf", "tanhf", "sqrtf", "sinf", "fmod", "fmodf"}


def test_export_large_offset_and_unused_column_are_reported(tmp_path):
    model, _ = generate_export_model(0, ["offset", "number", "number"])
    preprocessor = model.preprocessor.select_features([0, 2])
    shape = model.shape._replace(input_count=2)
    range_check = RangeCheck.from_encoders(preprocessor.encoders)
    model = replace(model, preprocessor=preprocessor, shape=shape, range_check=range_check)
    summary = replace(model, weights=model.weights[: shape.parameter_count]).to_c(tmp_path / "net.c")
    assert "'offset 0' only in steps of 128. Call net_predict_double" in summary and "'number 2'" not in summary
    header = (tmp_path / "net.h").read_text()
    assert header.count("IGNORED") == 1 and '"number 1": IGNORED' in header and "steps of 128" in header


def test_export_step_without_stage_raises(tmp_path):
    model, _ = generate_export_model(0, ["number"])
    with pytest.raises(NotImplementedError, match="no stage"):
        replace(model, preprocessor=model.preprocessor.append_step(object())).to_c(tmp_path / "net.c")
    assert not list(tmp_path.iterdir())


def test_export_precision_is_widened_only_if_error_increases(tmp_path):
    model, values = generate_export_model(0, ["number"] * 5, activation="silu")
    noisy_summary = export_c(model.build_export_model(), tmp_path / "net.c", (values[:200], values[200:]))
    assert "With 8-bit weights, the RMSE on 100 rows" in noisy_summary and "were widened" not in noisy_summary
    values[:, -1] = model.predict_values(values[:, :-1]) + np.random.default_rng(0).normal(0, 2e-5, len(values))
    exact_summary = export_c(model.build_export_model(), tmp_path / "net.c", (values[:200], values[200:]))
    assert (
        exact_summary.count("so they were widened") == 2
        and "With 32-bit weights" in exact_summary
        and "No integers" not in exact_summary
    )
    predictions = compile_strictly(tmp_path / "net.c", 1).predict(values[200:, :-1])[:, 0]
    error = np.sqrt(np.square(predictions - values[200:, -1]).mean())
    assert error == pytest.approx(float(exact_summary.split("rows is ")[1].split(",")[0]), rel=0.02)


def test_export_overwrites_only_earlier_export(tmp_path):
    model, _ = generate_export_model(0)
    model.to_c(tmp_path / "net.c")
    model.to_c(tmp_path / "net.c")
    (tmp_path / "main.h").write_text("user code")
    for name, message in (("main.c", "would overwrite"), ('a".c', "cannot name C functions")):
        with pytest.raises(UserError, match=message):
            model.to_c(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["main.h", "net.c", "net.h"]


@pytest.mark.parametrize("row_count", [0, 1, 65])
def test_batch_function_writes_only_its_rows(tmp_path, row_count):
    model, values = generate_model_and_values(0, ["number", "few"], is_sparse=True)
    compiled = compile_source(build_source(model, values, None), tmp_path)
    rows = np.ascontiguousarray(values[:row_count], np.float32)
    outputs = np.full(200, -1, np.float32)
    compiled.library.net_predict_batch(rows.ctypes, outputs.ctypes, ctypes.c_size_t(row_count))
    np.testing.assert_allclose(outputs[:row_count], compiled.predict(rows)[:, 0], rtol=1e-5)
    assert (outputs[row_count:] == -1).all()


def test_batch_function_of_a_wide_net_has_a_smaller_block(tmp_path):
    model, values = generate_model_and_values(0, ["number"] * 2, width=3000, depth=1)
    compiled = compile_source(build_source(model, values, None), tmp_path)
    assert "NET_BLOCK_ROWS = 2 " in (tmp_path / "net.c").read_text()
    rows = values[:5].astype(np.float32).astype(float)
    assert compute_relative_errors(model, compiled.predict_batch(rows), rows).max() < 2e-5
