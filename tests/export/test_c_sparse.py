"""The compact constants of the C export: sparse layers, bins, one-byte tables and keys, and their size."""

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
from helpers.random_models import COLUMN_KINDS, KEY_KINDS, generate_export_model

from netsize.export.c import export_c
from netsize.export.c.integer_simulator import IntegerSimulator
from netsize.nn.mlp import get_layers

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
SLOW = pytest.mark.slow
FLOAT_AND_INT8 = pytest.mark.parametrize("precision", [None, 0], ids=["float", "int8"])


def measure_constant_sizes(source, directory):
    """Return the bytes of each constant in the compiled object, by name without the prefix."""
    command = ["gcc", "-c", "-DNET_NO_CHECK", "-DNET_NO_DOUBLE", write_source(source, directory)]
    subprocess.run(command, cwd=directory, check=True)
    lines = subprocess.check_output(["nm", "--print-size", "--defined-only", "net.o"], cwd=directory, text=True)
    symbols = [line.split() for line in lines.splitlines()]
    return {name.removeprefix("net_"): int(size, 16) for _, size, kind, name in symbols if kind not in "tT"}


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    ("seed", "kinds"),
    [(1, [*COLUMN_KINDS, *KEY_KINDS]), (4, None), *(pytest.param(seed, None, marks=SLOW) for seed in range(5, 15))],
)
def test_model_bytes_random_model_equals_compiled_constants(tmp_path, seed, kinds, is_sparse):
    model, values = generate_model_and_values(seed, kinds, is_sparse=is_sparse)
    assert model.bytes == sum(measure_constant_sizes(build_source(model, values, None), tmp_path).values())


@FLOAT_AND_INT8
def test_sparse_source_stores_only_nonzero_weights_and_live_units(tmp_path, precision):
    model, values = generate_model_and_values(1, ["number", "many"], is_sparse=True)
    source = build_source(model, values, precision)
    sizes = measure_constant_sizes(source, tmp_path)
    matrices = [weights for weights, _ in model.layers]
    unit_counts = [*(weights.any(axis=1).sum() for weights in matrices[1:]), model.shape.output_count]
    assert max(unit_counts) < model.shape.width
    assert sizes["weights"] == sum(map(np.count_nonzero, matrices))
    assert sizes["weight_bitmap"] == np.dot([model.shape.input_count, *unit_counts[:-1]], unit_counts) // 8 + 1
    assert sizes["biases"] == 2 * sum(unit_counts)
    assert sizes["bin_edges"] + sizes["bin_inputs"] == 5 * model.preprocessor.bins.count
    assert sizes["category_values"] == 2 * 41  # 2 targets, and 40 categories with the unknown one
    codes = np.concatenate(
        [(weights / scale).ravel() for weights, scale in zip(matrices, model.layer_scales, strict=True)]
    )
    np.testing.assert_array_equal(np.sort(source.tables["weights"]), np.sort(np.rint(codes[codes != 0])))


@SLOW
@FLOAT_AND_INT8
@pytest.mark.parametrize("optimization", ["-O2", "-O3", "-Os"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("seed", [1, 3])
def test_sparse_source_optimized_has_no_warnings_and_passes_self_check(
    tmp_path, seed, compiler, optimization, precision
):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    source_path = write_source(generate_source(seed, precision, kinds=["few", *KEY_KINDS], is_sparse=True), tmp_path)
    command = [compiler, optimization, "-DNET_SELF_CHECK_MAIN", *STRICT_FLAGS, source_path, "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 0


@FLOAT_AND_INT8
def test_sparse_source_without_weights_predicts_constant(tmp_path, precision):
    model, values = generate_model_and_values(4, ["number"] * 2, is_sparse=True)
    weights = np.zeros_like(model.weights)
    get_layers(weights, model.shape)[-1][-1] = 0.5
    model = replace(model, weights=weights, prediction_bounds=None).quantize_weights()
    predictions = compile_source(build_source(model, values, precision), tmp_path).predict(values)
    expected = model.preprocessor.target_offset + 0.5 * model.preprocessor.target_scale
    np.testing.assert_allclose(predictions, expected[0], rtol=1e-4)


@pytest.mark.parametrize("precision", [None, pytest.param(1, marks=SLOW)], ids=["float", "integer"])
@pytest.mark.parametrize(("kind", "key_bytes"), list(zip(KEY_KINDS, [0, 2, 4, 4], strict=True)))
def test_key_lookup_matches_only_keys(tmp_path, kind, key_bytes, precision):
    model, values = generate_model_and_values(0, [kind], activation="tanh", width=4, depth=1)
    model = replace(model, prediction_bounds=None)
    keys = np.array(model.preprocessor.encoders[0].keys)
    others = np.concatenate([(keys[1:] + keys[:-1]) / 2, keys - 1, keys + 1, [np.nan]])
    rows = np.append(keys, others).astype(np.float32).astype(float)[:, None]
    source = build_source(model, values, precision)
    predictions = compile_source(source, tmp_path).predict(rows, "_double" if source.has_double else "")
    np.testing.assert_allclose(
        predictions[:, 0], model.predict_values(rows), atol=1e-3 * model.preprocessor.target_scale[0]
    )
    if precision is None:
        assert source.tables.get("key_codes", np.empty(0)).nbytes == key_bytes * len(keys)


@SLOW
def test_integer_source_largest_weights_and_biases_do_not_overflow(tmp_path):
    model, values = generate_model_and_values(1, ["number"] * 12, is_sparse=True, activation="relu")
    weights = np.full_like(model.weights, 0.999)
    for layer in get_layers(weights, model.shape):
        layer[-1] = 0.999 * 258
    model = replace(model, weights=weights).quantize_weights()
    for precision in 0, 1:
        source = build_source(model, values, precision)
        (tmp_path / str(precision)).mkdir()
        columns = np.tile([[2**31 - 1], [1 - 2**31]], 12)
        outputs = compile_source(source, tmp_path / str(precision)).predict(columns, "_integer")
        np.testing.assert_array_equal(outputs, IntegerSimulator(source.integer_net).predict_integers(columns))


def test_export_sparse_model_widens_sums_but_not_weights(tmp_path):
    model, rows = generate_export_model(0, ["number"] * 5, is_sparse=True)
    rows[:, -1] = model.predict_values(rows[:, :-1]) + np.random.default_rng(0).normal(0, 1e-3, len(rows))
    summary = export_c(model.build_export_model(), tmp_path / "net.c", (rows, rows))
    assert "32-bit sums would raise" in summary and "With 64-bit sums" in summary
    assert "static const signed char net_weights[" in (tmp_path / "net.c").read_text()
