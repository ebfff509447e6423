"""The sparse student: its size, its conversion to a model, its engines, and its gain from the teacher."""

from contextlib import closing

import numpy as np
import pytest
from helpers.models import prepare_fold
from helpers.table_generators import make_orders

from netsize.engines.cuda.engine import CudaEngine
from netsize.engines.devices import list_visible_devices
from netsize.nn.mlp import predict
from netsize.nn.rows import LabeledRows
from netsize.search.candidates import Candidate
from netsize.search.distillation.dataset import DistillationDataset
from netsize.search.distillation.student import Student
from netsize.search.distillation.teacher import Teacher
from netsize.search.net_training import pad_rows

pytestmark = pytest.mark.usefixtures("project", "limit_blas_threads")
CANDIDATE = Candidate(16, 2, 0, is_pruned=True)


def make_mixed_table(has_classes):
    """Return numbers with missing values, a one-hot encoded column, and a target-encoded one. All affect y."""
    rng = np.random.default_rng(0)
    table = make_orders(400, 0).drop(columns="customer")
    shops = rng.integers(40, size=400)
    colors = rng.integers(3, size=400)
    y = table.pop("y") + 2 * (shops % 3) + 2 * colors
    table.loc[::9, "x2"] = np.nan
    table = table.assign(shop=[f"shop {shop}" for shop in shops], color=np.array(["red", "green", "blue"])[colors])
    return table.assign(y=np.where(y > 4, "high", "low") if has_classes else y)


def prepare_real_rows(table, steps, **study):
    """Return a dataset without a teacher, and its context."""
    table.to_csv("t.csv", index=False)
    fold, context = prepare_fold("t.csv", "y", steps, study=study)
    return DistillationDataset(fold, context, {}, {}), context


@pytest.mark.parametrize("has_classes", [False, True])
def test_frontier_each_model_matches_size_estimate_and_training_net(has_classes):
    dataset, context = prepare_real_rows(make_mixed_table(has_classes), 600)
    student = Student(CANDIDATE, dataset, context)
    fold = dataset.fold
    byte_counts = []
    for model in student.iterate_frontier():
        byte_counts.append(model.bytes)
        assert student._pruner.estimate_bytes() == pytest.approx(model.bytes, rel=0.1, abs=25)

        net = student._net
        features = fold.scale_held_out(fold.robust_preprocessor)
        inputs = student._inputs.transform(features, net.input_indices)
        inputs = pad_rows(LabeledRows(inputs, inputs[:, :0]), net.architecture.input_count).features
        weights = np.concatenate([layer.ravel() for layer in net.get_masked_layers()])
        expected = fold.unscale_outputs(predict(weights, net.architecture, inputs))
        assert model.layer_scales
        assert np.abs(fold.predict_held_out(model) - expected).mean() < 0.03 * expected.std()  # the quantization
    assert byte_counts == sorted(set(byte_counts), reverse=True)
    assert byte_counts[0] > 4 * byte_counts[-1]


@pytest.mark.parametrize(("width", "depth", "max_bytes"), [(16, 2, 90), (16, 2, 777), (16, 1, 333), (5, 4, 201)])
def test_student_max_bytes_is_nearly_reached_and_never_exceeded(width, depth, max_bytes):
    dataset, context = prepare_real_rows(make_mixed_table(False), 300, widths=[width])
    model = Student(CANDIDATE._replace(depth=depth), dataset, context).fit(max_bytes)
    assert 0.7 * max_bytes < model.bytes <= max_bytes
    assert (model.shape.width, model.shape.depth) == (width, depth)


@pytest.mark.slow
@pytest.mark.parametrize("has_classes", [False, True])
def test_student_on_simulated_gpu_is_bitwise_equal_to_cpu(driver, has_classes):
    table = make_mixed_table(has_classes)[["x1", "color", "y"]]
    dataset, context = prepare_real_rows(table, 1, training={"steps": 1, "batch_size": 8})
    expected = Student(CANDIDATE, dataset, context).fit(200)
    with closing(CudaEngine(list_visible_devices()[0])) as engine:
        actual = Student(CANDIDATE, dataset, context, engine=engine).fit(200)
        assert driver.buffers
    assert actual.weights.tobytes() == expected.weights.tobytes()
    assert actual.layer_scales == expected.layer_scales


def test_student_with_teacher_beats_student_on_real_rows_alone():
    """Errors are measured on new rows, against the target without its noise."""
    real_dataset, context = prepare_real_rows(make_orders(250, 0).drop(columns="customer"), 3000)
    fold = real_dataset.fold
    teacher = Teacher([fold], context)
    teacher.fit()
    distillation_dataset = DistillationDataset(fold, context, teacher.members[0], teacher.weights)
    new_rows = make_orders(3000, 1)
    expected = 2 * new_rows["x1"] + np.sin(2 * new_rows["x2"])
    real_error, distilled_error = (
        np.sqrt(np.square(Student(CANDIDATE, dataset, context).fit(600).predict(new_rows) - expected).mean())
        for dataset in (real_dataset, distillation_dataset)
    )
    assert distilled_error < 0.75 * real_error
    assert distilled_error < 0.8 * np.sin(2 * new_rows["x2"]).std()  # which a linear model cannot fit
