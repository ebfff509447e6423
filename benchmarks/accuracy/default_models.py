"""The models that a user would try first, each with its library's default hyperparameters."""

from typing import Any

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from benchmarks.accuracy.contenders import Case, ContenderResult

MAX_TREE_CATEGORIES = 255  # scikit-learn's limit. A column with more is passed as integer codes
MAX_ONE_HOT_CATEGORIES = 500


def run_constant(case: Case) -> ContenderResult:
    return ContenderResult(case.fit_predict(DummyClassifier() if case.is_classification else DummyRegressor()), {})


def run_linear_model(case: Case) -> ContenderResult:
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=MAX_ONE_HOT_CATEGORIES)
    encoder = make_column_transformer(
        (one_hot, make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
    )
    model = LogisticRegression(max_iter=1000) if case.is_classification else RidgeCV()
    return ContenderResult(case.fit_predict(make_pipeline(encoder, model)), {})


def run_boosted_trees(case: Case) -> ContenderResult:
    model_class = HistGradientBoostingClassifier if case.is_classification else HistGradientBoostingRegressor
    return _run_on_codes(case, model_class(random_state=0), MAX_TREE_CATEGORIES)


def run_random_forest(case: Case) -> ContenderResult:
    model_class = RandomForestClassifier if case.is_classification else RandomForestRegressor
    return _run_on_codes(case, model_class(random_state=0), 0)


def run_catboost(case: Case) -> ContenderResult:
    from catboost import CatBoostClassifier, CatBoostRegressor

    features, _ = case.encode_features()
    model_class = CatBoostClassifier if case.is_classification else CatBoostRegressor
    categorical_columns = list(features.select_dtypes("category"))
    model = model_class(cat_features=categorical_columns, thread_count=1, verbose=False, allow_writing_files=False)
    return _run_on_codes(case, model, 0)


def _run_on_codes(case: Case, model: Any, max_category_count: int) -> ContenderResult:
    """Fit `model` with integer codes for each categorical column that has over `max_category_count` categories."""

    def convert_to_codes(features: pd.DataFrame) -> pd.DataFrame:
        categorical = features.select_dtypes("category")
        codes = {
            name: column.cat.codes
            for name, column in categorical.items()
            if len(column.cat.categories) > max_category_count
        }
        return features.assign(**codes)

    return ContenderResult(case.fit_predict(make_pipeline(FunctionTransformer(convert_to_codes), model)), {})


DEFAULT_MODELS = {
    "constant": run_constant,
    "linear": run_linear_model,
    "boosted_trees": run_boosted_trees,
    "random_forest": run_random_forest,
    "catboost": run_catboost,
}
