"""The search's baselines, and their form as nets."""

import shutil
import subprocess

import numpy as np
import pytest
from helpers.models import fit_quick_model
from helpers.projects import write_csv
from helpers.table_generators import make_correlated

from netsize.baselines import LEAF_BYTES, SPLIT_BYTES, BoostedTrees
from netsize.search.baselines import evaluate_baseline, fit_affine_net
from netsize.search.candidates import BaselineConfig

pytestmark = pytest.mark.usefixtures("project")


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("depth", [1, 3])
def test_fit_affine_net_predictions_equal_baseline(class_count, depth):
    table = make_correlated(200, 0)
    if class_count:
        table["y"] = np.array(list("pqr"))[table["y"].rank().astype(int) * class_count // 201]
    table.to_csv("t.csv", index=False)
    _, fold = fit_quick_model("t.csv", "y")
    for name, input_count in zip(fold.task.baseline_names, (1, 5), strict=True):
        model = fit_affine_net(name, fold.task.build_architecture(input_count, 5, depth), fold)
        expected, _ = evaluate_baseline(BaselineConfig(name), fold, 0)
        np.testing.assert_allclose(fold.predict_held_out(model), expected, atol=1e-4)


@pytest.mark.parametrize("int8", [False, True])
def test_constant_net_c_export_passes_self_check(int8):
    make_correlated(200, 0).to_csv("t.csv", index=False)
    _, fold = fit_quick_model("t.csv", "y")
    model = fit_affine_net("mean", fold.task.build_architecture(1, 4, 1), fold)
    message = model.to_c("net.c", int8=int8, rows="t.csv" if int8 else None)
    assert ("With 8-bit weights" in message) == int8
    if shutil.which("gcc"):
        subprocess.run(["gcc", "-DNET_SELF_CHECK_MAIN", "net.c", "-lm", "-o", "check"], check=True)
        subprocess.run(["./check"], check=True)


def test_boosted_trees_byte_count_includes_every_node():
    write_csv("t.csv", 300)
    _, fold = fit_quick_model("t.csv", "y")
    trees = BoostedTrees(fold.standard_split, fold.task, 0, max_iter=5, max_leaf_nodes=4)
    assert trees.byte_count == 5 * (3 * SPLIT_BYTES + 4 * LEAF_BYTES)
