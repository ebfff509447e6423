import pytest

from netsize.data.config import DatasetConfig, SplitConfig
from netsize.data.prepare import prepare_dataset


@pytest.fixture
def prepare_csv(tmp_path):
    """Return a function that saves a frame as CSV and prepares it. The default target is its last column."""

    def prepare(frame, duplicates="auto", **dataset_options):
        path = tmp_path / "table.csv"
        frame.to_csv(path, index=False)
        dataset = DatasetConfig(name="table", path=str(path), **{"target": frame.columns[-1]} | dataset_options)
        return prepare_dataset(dataset, ["all"], [0, 1], SplitConfig(duplicates=duplicates))

    return prepare
