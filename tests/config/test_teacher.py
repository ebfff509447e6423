"""A user's estimator as the teacher, from the estimators, `netsize.run` and the command."""

import sys
import threading
import time
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from helpers.projects import write_csv
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import netsize
from netsize import NetsizeClassifier, NetsizeRegressor, UserError
from netsize.config import fit_config
from netsize.config.loading import parse_study
from netsize.search.distillation.student import Student
from netsize.workflow.study_files import StudyFiles

FEATURES = np.random.default_rng(0).random((100, 2))
TARGETS = FEATURES[:, 0] * FEATURES[:, 1]
LABELS = np.where(TARGETS > 0.2, "high", "low")
QUICK_OPTIONS = {"budget": 0.02, "n_jobs": 1}
TEACHER_MODULE = "from sklearn.svm import SVR\n\ndef create():\n    return SVR(C=float(open('c.txt').read()))\n"


class RecordingRegressor(LinearRegression):
    """Records the features of each fit, and whether another thread was in a fit at the same time."""

    fitted_features: ClassVar[list[np.ndarray]] = []
    overlaps: ClassVar[list[bool]] = []
    lock = threading.Lock()

    def fit(self, X, y):
        self.overlaps.append(self.lock.locked())
        with self.lock:
            time.sleep(0.01)
            self.fitted_features.append(X)
        return super().fit(X, y)


class FunctionRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, function=None):
        self.function = function

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.function(X)


class UnnormalizedClassifier(LogisticRegression):
    def predict_proba(self, X):
        return 2 * super().predict_proba(X)


def test_teacher_instance_is_cloned_and_fitted_serially_on_training_rows(monkeypatch):
    monkeypatch.setattr(fit_config, "MAX_DISTILLATION_ROWS", 50)  # the built-in teacher would not be used
    teacher = RecordingRegressor()
    NetsizeRegressor(teacher=teacher, optimizer="adamw", budget=0.02, n_jobs=3).fit(FEATURES, TARGETS)
    assert not hasattr(teacher, "coef_")
    assert not any(teacher.overlaps)
    # 5 validation folds of the 80 search rows, 5 test folds, and the final fit.
    assert sorted(map(len, teacher.fitted_features)) == [64] * 5 + [80] * 5 + [100]
    for features in teacher.fitted_features:  # scaled with the statistics of exactly these rows
        np.testing.assert_allclose(np.median(features, axis=0), 0, atol=1e-6)


@pytest.mark.slow
def test_teacher_with_several_targets_is_fitted_for_each():
    targets = np.column_stack([FEATURES[:, 0], -3 * FEATURES[:, 1]])
    estimator = NetsizeRegressor(teacher="sklearn.svm:SVR", optimizer="adamw", budget=0.1, n_jobs=1)
    assert estimator.fit(FEATURES, targets).score(FEATURES, targets) > 0.9


@pytest.mark.slow
def test_teacher_with_zero_probabilities_and_no_seed_gives_reproducible_net():
    labels = np.where(np.arange(len(LABELS)) < 3, "a rare class", LABELS)
    estimator = NetsizeClassifier(teacher=RandomForestClassifier(1), optimizer="adamw", **QUICK_OPTIONS)
    probabilities = estimator.fit(FEATURES, labels).predict_proba(FEATURES)
    assert estimator.candidates_.query("model == 'net'")["validation_log_loss"].min() < 1.5
    assert estimator.score(FEATURES, labels) > 0.8
    np.testing.assert_array_equal(estimator.fit(FEATURES, labels).predict_proba(FEATURES), probabilities)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (NetsizeRegressor(teacher="SVR"), "expected module:factory"),
        (NetsizeRegressor(teacher="no_such_module:create"), "cannot load no_such_module:create"),
        (NetsizeRegressor(teacher="__main__:create"), "Pass the object itself"),
        (NetsizeRegressor(teacher="sklearn.pipeline:Pipeline"), "cannot create the estimator"),
        (NetsizeRegressor(teacher=dict), "has no fit method"),
        (NetsizeRegressor(teacher=LogisticRegression()), "is not a regressor"),
        (NetsizeRegressor(teacher=LinearRegression(n_jobs="two")), "failed to fit on 64 rows.*n_jobs"),
        (NetsizeRegressor(teacher=FunctionRegressor()), "failed to predict.*TypeError"),
        (NetsizeRegressor(teacher=FunctionRegressor(lambda rows: rows[:, 0] * np.nan)), "predicted NaN"),
        (NetsizeRegressor(teacher=FunctionRegressor(lambda rows: rows)), "have shape"),
        (NetsizeRegressor(teacher=LinearRegression, optimizer="lm"), "trains without a teacher"),
        (NetsizeRegressor(8, 1, teacher=LinearRegression), "only a search uses it"),
        (NetsizeClassifier(teacher=LinearSVC()), "has no predict_proba"),
        (NetsizeClassifier(teacher=UnnormalizedClassifier()), "sum to 1"),
    ],
)
def test_teacher_invalid_raises_before_student_trains(estimator, message, monkeypatch):
    monkeypatch.setattr(Student, "fit", lambda *arguments: pytest.fail("the student was trained"))
    with pytest.raises(ValueError, match=f"teacher: .*{message}"):
        estimator.set_params(**QUICK_OPTIONS).fit(
            FEATURES, LABELS if isinstance(estimator, NetsizeClassifier) else TARGETS
        )


def test_search_file_changes_with_teacher_code_and_parameters(project, monkeypatch):
    def get_search_file(**answer):
        study = {"name": "s", "datasets": [{"name": "a", "path": "a.csv", "target": "y"}], "answer": answer}
        return StudyFiles(parse_study(study)).search_file

    monkeypatch.setattr(sys, "path", [*sys.path])
    write_csv("a.csv")
    Path("c.txt").write_text("1")
    module_file = Path("hashed_teacher.py")
    module_file.write_text(TEACHER_MODULE)
    name = "hashed_teacher:create"
    search_files = [get_search_file(), get_search_file(teacher="sklearn.svm:SVR"), get_search_file(teacher=name)]
    assert get_search_file(teacher=name, max_bytes=500) == search_files[-1]
    Path("c.txt").write_text("2")
    search_files.append(get_search_file(teacher=name))
    module_file.write_text(TEACHER_MODULE + "SCALE = 2\n")
    search_files.append(get_search_file(teacher=name))
    assert len(set(search_files)) == 5


@pytest.mark.slow
def test_run_teacher_object_repeats_search_and_study_file_asks_for_it(project):
    write_csv("a.csv")
    errors = []
    for slope in (1, -1):
        teacher = FunctionRegressor(lambda rows, slope=slope: slope * rows[:, 0])
        result = netsize.run("a.csv", "y", out="out", teacher=teacher, budget=0.02, cores=1)
        errors.append(result.tables["candidates"].query("pruned == True")["validation_rmse"].min())
    assert errors[1] > 1.5 * errors[0]
    assert netsize.load("out").answer == result.answer
    with pytest.raises(UserError, match="Python object, which is not stored"):
        netsize.run_study("out/study.yaml")


@pytest.mark.slow
def test_command_catboost_teacher_is_distilled_and_study_reruns_under_snakemake(project):
    pytest.importorskip("catboost")
    table = write_csv("a.csv", row_count=200)
    table["y"] += np.floor(6 * table["c"]) % 2 / 2  # steps, on which Levenberg-Marquardt cannot win
    table.to_csv("a.csv", index=False)
    Path("boosting.py").write_text(
        "from catboost import CatBoostRegressor\n\n"
        "def create():\n"
        "    return CatBoostRegressor(100, 0.15, 3, thread_count=1, verbose=0, allow_writing_files=False)\n"
    )
    options = ["--out", "out", "--budget", "0.1", "--cores", "1", "--teacher", "boosting:create"]
    output = project.run_netsize("run", "a.csv", "--target", "y", *options)
    assert "distilled from your teacher" in " ".join(output.split())
    assert pd.read_csv("out/tables/teacher.csv")["member"].tolist() == ["user"]
    errors = pd.read_csv("out/tables/answer.csv", index_col="model")["rmse"]
    assert errors["net"] < 0.8 * errors["linear"]

    study_file = Path("out/study.yaml")
    study_file.write_text(study_file.read_text().replace("tolerance: 0.02", "max_bytes: 300"))
    project.run_netsize("run", str(study_file), "--cores", "1", "--", "--quiet")
    assert netsize.Model.load("out").bytes <= 300
    assert len(list(Path("out/work/search").iterdir())) == 1
