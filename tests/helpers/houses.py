"""A table with every column type and with unusual names, and fixtures for tests on tables."""

import numpy as np
import pandas as pd
import pytest

from netsize.data.config import DatasetConfig, SplitConfig
from netsize.data.prepare import prepare_dataset

TARGET = "价格 {€} $a_b$"


def make_houses(row_count=300):
    rng = np.random.default_rng(0)
    area = rng.uniform(20, 200, row_count).round(1)
    town = rng.choice(["1", "2", "A", "B"], row_count)
    price = (area - 110) ** 2 / 10 + 200 * (town == "A") + rng.normal(500, 20, row_count)
    columns = {
        "id": np.arange(1, row_count + 1),
        "area": np.where(rng.random(row_count) < 0.02, np.nan, area),
        "town": town,
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, row_count), "D"),
        "=1+1": 7,
        "<script>document.title='ran'</script>": [f"note {row}" for row in range(row_count)],
        TARGET: price.round(1),
    }
    return pd.DataFrame(columns)


@pytest.fixture
def houses():
    return make_houses()


@pytest.fixture
def prepared(project):
    """A function that saves a frame as CSV and prepares it, with its last column as the target."""

    def prepare_frame(frame, seeds=(0, 1, 2), same_test=False, **dataset_options):
        frame.to_csv("table.csv", index=False)
        dataset = DatasetConfig(name="t", path="table.csv", target=frame.columns[-1], **dataset_options)
        return prepare_dataset(dataset, ["all"], list(seeds), SplitConfig(same_test=same_test))

    return prepare_frame
