"""The estimators' frames, warnings, options and failed fits."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from netsize import NetsizeClassifier, NetsizeRegressor
from netsize.estimators import interface

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ROW_COUNT = 90
SHAPE = {"width": 8, "depth": 1, "epochs": 20}
SEARCH = {"width": 8, "budget": 0.01, "n_jobs": 1}
SHAPE_AND_SEARCH = [pytest.param(SHAPE, id="shape"), pytest.param(SEARCH, id="search", marks=pytest.mark.slow)]


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.uniform(1, 9, ROW_COUNT), "b": rng.normal(size=ROW_COUNT).astype("float32")})
    frame["region"] = rng.choice(["NA", "-", "null", "EU"], ROW_COUNT)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 9, ROW_COUNT), "D")
    frame.loc[5, "b"] = np.nan
    return frame


@pytest.fixture
def y(X):
    return (X["a"] + 4 * (X["region"] == "NA") + np.random.default_rng(1).normal(size=ROW_COUNT)).rename("price")


@pytest.mark.parametrize("convert", [pl.from_pandas, lambda frame: pl.from_pandas(frame).lazy(), pa.Table.from_pandas])
@pytest.mark.parametrize("names", [["a", "b"], ["a", "b", "region", "day"]])
def test_regressor_polars_or_arrow_frame_predicts_like_pandas(X, y, convert, names):
    expected = NetsizeRegressor(**SHAPE).fit(X[names], y).predict(X[names])
    estimator = NetsizeRegressor(**SHAPE).fit(convert(X[names]), convert(y.to_frame()))
    assert estimator.feature_names_in_.tolist() == names
    assert estimator.model_.schema.targets == ["price"]
    np.testing.assert_array_equal(estimator.predict(convert(X[names[::-1]])), expected)
    with pytest.raises(ValueError, match="seen at fit time, yet now missing:\n- a"):
        estimator.predict(convert(X[names].rename(columns={"a": "c"})))


@pytest.mark.parametrize("convert", [pl.Series, lambda labels: pa.chunked_array([labels])])
def test_classifier_polars_or_arrow_series_sets_classes(X, convert):
    estimator = NetsizeClassifier(**SHAPE).fit(X[["a", "b"]], convert(X["region"].tolist()))
    assert estimator.classes_.tolist() == ["-", "EU", "NA", "null"]


@pytest.mark.parametrize("names", [["a", "b", "region", "day", "code", "count"], ["b", "code"], ["day"], ["region"]])
def test_predict_on_to_numpy_equals_predict_on_the_frame(X, y, names):
    X["code"] = pd.Categorical(np.resize([10, 20, 30], ROW_COUNT))
    X["count"] = pd.array(np.resize([1.234, 1500, None], ROW_COUNT), "Float64")
    estimator = NetsizeRegressor(**SHAPE).fit(X[names], y)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        predictions = estimator.predict(X[names].to_numpy())
    np.testing.assert_array_equal(predictions, estimator.predict(X[names]))


@pytest.mark.parametrize("options", SHAPE_AND_SEARCH)
def test_fit_warns_of_each_audit_finding(X, y, options):
    X["name"] = [f"customer {index}" for index in range(ROW_COUNT)]
    X["copy"] = 2 * y
    X["level"] = np.where(np.arange(ROW_COUNT) < 5, -999, X["a"])
    X["text"] = ["oops", *map(str, range(ROW_COUNT - 1))]
    y[7] *= 1000
    with pytest.warns(UserWarning) as caught:
        NetsizeRegressor(**options).fit(X, y)
    messages = "\n".join(str(warning.message) for warning in caught)
    for expected in ("left out: 'name'", "leak: 'copy'", "code: 'level': -999", "'price': row 8", "'oops'"):
        assert expected in messages
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [("region", "Mars", "'region': 1 cell.* new label"), ("a", 9000, "'a': 1 value"), ("a", np.nan, "'a': 1 missing")],
)
def test_predict_unusual_value_warns_at_call_site(X, y, name, value, expected):
    estimator = NetsizeClassifier(**SHAPE).fit(X, y > 6)
    X.loc[2, name] = value
    with pytest.warns(UserWarning, match=f"({expected}|out of range).*row 3") as caught:
        estimator.predict(X)
    assert [warning.filename for warning in caught] == [__file__] * 2


def test_predict_missing_value_seen_in_training_does_not_warn(X, y):
    estimator = NetsizeRegressor(**SHAPE).fit(X, y)
    np.testing.assert_allclose(estimator.predict(X.loc[[5]]), estimator.predict(X)[5], rtol=1e-5)


def test_predict_array_with_out_of_range_value_warns(X, y):
    estimator = NetsizeRegressor(**SHAPE).fit(X[["a", "b"]].to_numpy(), y)
    with pytest.warns(UserWarning, match="('x0': 1 value|out of range).*row 2") as caught:
        estimator.predict([[5, 0], [9000, 0]])
    assert len(caught) == 2


@pytest.mark.parametrize("options", SHAPE_AND_SEARCH)
@pytest.mark.parametrize("names", [["a", "b"], ["a", "b", "region"]])
def test_missing_code_in_inputs_equals_nan(X, y, options, names):
    coded = X[names].fillna(-999.9)  # in the float32 column
    estimator = NetsizeRegressor(**options, missing=-999.9).fit(coded, y)
    expected = NetsizeRegressor(**options).fit(X[names], y).predict(X[names])
    np.testing.assert_array_equal(estimator.predict(coded), expected)
    assert estimator.model_.schema.missing_values == [-999.9]


@pytest.mark.parametrize("estimator_type", [NetsizeRegressor, NetsizeClassifier])
def test_fit_missing_code_in_target_drops_rows(X, y, estimator_type):
    targets = np.digitize(y, [5, 8])
    expected = estimator_type(**SHAPE).fit(X[2:], targets[2:]).predict(X)
    targets[:2] = -9
    with pytest.warns(UserWarning, match="Rows left out: 'y'.*rows 1-2"):
        estimator = estimator_type(**SHAPE, missing=[-9]).fit(X, targets)
    np.testing.assert_array_equal(estimator.predict(X), expected)


def test_likely_code_in_the_target_warns_unless_declared(X, y):
    y = y.abs()
    y[:3] = -9
    with pytest.warns(UserWarning, match="Possible code: 'price': -9 in 3 rows"):
        NetsizeRegressor(**SHAPE).fit(X, y)
    NetsizeRegressor(**SHAPE, not_missing=-9).fit(X, y)


def test_drop_and_dates_apply_without_warnings(X, y):
    expected = NetsizeRegressor(**SHAPE).fit(X, y).predict(X)
    X = X.assign(day=X["day"].dt.strftime("%d/%m/%Y"), copy=y)
    estimator = NetsizeRegressor(**SHAPE, drop=["copy"], dates="day-first").fit(X, y)
    np.testing.assert_array_equal(estimator.predict(X), expected)


def test_outliers_and_duplicates_reach_the_study(X, y, monkeypatch):
    studies = []
    build_fit_config = interface.build_fit_config

    def record_study(study, *arguments):
        studies.append(study)
        return build_fit_config(study, *arguments)

    monkeypatch.setattr(interface, "build_fit_config", record_study)
    clone(NetsizeRegressor(**SHAPE, outliers="keep", duplicates="anywhere")).fit(X, y)
    assert (studies[0].datasets[0].outliers, studies[0].split.duplicates) == ("keep", "anywhere")


@pytest.mark.parametrize("name", ["outliers", "duplicates", "dates", "drop", "not_missing"])
def test_fit_invalid_dataset_option_is_named_in_error(X, y, name):
    with pytest.raises(ValueError, match=name):
        NetsizeRegressor(**SHAPE, **{name: "other"}).fit(X, y)


@pytest.mark.parametrize("estimator_type", [NetsizeRegressor, NetsizeClassifier])
def test_fit_failure_raises_value_error_and_leaves_estimator_unfitted(X, y, estimator_type):
    estimator = estimator_type(**SHAPE).fit(X, y > 6)
    with pytest.raises(ValueError, match="no rows"):
        estimator.predict(X[:0])
    with pytest.raises(ValueError, match="0 sample"):
        estimator.fit(X[:0], y[:0] > 6)
    with pytest.raises(NotFittedError):
        check_is_fitted(estimator)
    with pytest.raises(ValueError, match="max_bytes"):
        estimator.set_params(max_bytes=200).fit(X, y > 6)
    with pytest.raises(NotFittedError):
        check_is_fitted(estimator)


def test_random_state_covers_the_range_of_scikit_learn(X, y):
    seeds = [0, 2**31 - 1, 2**31, 2**32 - 1, np.uint32(2**32 - 1)]
    predictions = [NetsizeRegressor(**SHAPE, random_state=seed).fit(X, y).predict(X)[0] for seed in seeds]
    assert len(set(predictions)) == 4
    assert predictions[-1] == predictions[-2]
    for seed in (-1, 2**32):
        with pytest.raises(ValueError, match=r"between 0 and 2\*\*32 - 1"):
            NetsizeRegressor(**SHAPE, random_state=seed).fit(X, y)
