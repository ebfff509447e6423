"""The saved size must not jump when the table hardly changes."""

import pytest
from helpers import table_generators as generators

from netsize import NetsizeClassifier, NetsizeRegressor

MAX_SIZE_RATIO = 3
ROW_COUNT = 1000


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make_table", "estimator_class"),
    [
        (generators.make_claims, NetsizeRegressor),
        (generators.make_long_tail, NetsizeRegressor),
        (generators.make_zero_inflated, NetsizeRegressor),
        (generators.make_rare_class, NetsizeClassifier),
    ],
)
def test_saved_size_more_rows_or_other_order_stays_within_ratio(make_table, estimator_class):
    larger_table = make_table(round(1.01 * ROW_COUNT), 0)
    table = larger_table[:ROW_COUNT]
    original_bytes, *changed_bytes = (
        estimator_class().fit(rows.iloc[:, :-1], rows.iloc[:, -1]).model_.bytes
        for rows in (table, larger_table, table.sample(frac=1, random_state=0))
    )
    for byte_count in changed_bytes:
        assert original_bytes / MAX_SIZE_RATIO <= byte_count <= original_bytes * MAX_SIZE_RATIO
