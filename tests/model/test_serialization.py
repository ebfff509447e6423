"""Every released format of model.json still opens, and an invalid file is rejected."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from netsize import Model, UserError


def get_fixture_directory(format_version):
    return Path(__file__).parent / f"model-format-{format_version}"


@pytest.mark.parametrize("format_version", [1, 2, 4, 5, 6])
def test_load_stored_regressor_reproduces_predictions(format_version):
    directory = get_fixture_directory(format_version)
    predictions = Model.load(directory).predict(directory / "rows.csv")
    np.testing.assert_allclose(predictions, pd.read_csv(directory / "expected.csv")["prediction"], rtol=1e-9)


def test_load_format_3_classifier_reproduces_predictions():
    directory = get_fixture_directory(3)
    model = Model.load(directory)
    expected = pd.read_csv(directory / "expected.csv")
    assert list(model.predict(directory / "rows.csv")) == list(expected.pop("prediction"))
    np.testing.assert_allclose(model.predict_proba(directory / "rows.csv"), expected, rtol=1e-9)


@pytest.mark.parametrize("format_version", [5, 6])
def test_load_stored_model_keeps_range_check(format_version):
    directory = get_fixture_directory(format_version)
    is_in_range = Model.load(directory).check_range(directory / "rows.csv")
    assert is_in_range.tolist() == pd.read_csv(directory / "expected.csv")["in_range"].tolist()


@pytest.mark.parametrize(
    ("section", "change"),
    [
        ("shape", {"softmax": True}),
        ("shape", {"activation": "unknown"}),
        ("input_map", {"used": [999]}),
        ("input_map", {"bins": [[0], [0], [1]]}),
        ("input_map", {"bins": [[99] * 6, [0] * 6, [1] * 6]}),
        ("input_map", {"curves": {"999": [[0, 1], [0, 1]]}}),
    ],
)
def test_load_inconsistent_file_raises_user_error(tmp_path, section, change):
    document = json.loads((get_fixture_directory(6) / "model.json").read_bytes())
    document[section] |= change
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(UserError, match="is damaged"):
        Model.load(tmp_path)
