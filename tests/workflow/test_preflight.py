import pytest
from helpers.projects import TINY_STUDY

from netsize.exceptions import UserError
from netsize.workflow.preflight import open_study


def test_generalisation_gap_with_generated_classes_is_accepted(project):
    datasets = [{"name": "board", "function": "checkerboard", "inputs": 2, "test_rows": 50}]
    tables = project.compute_tables(datasets=datasets, generalisation_gap=0.2)
    assert any("gap" in name for name in tables)


def test_generalisation_gap_with_generated_numbers_raises_user_error(project):
    with pytest.raises(UserError, match="generalisation_gap"):
        open_study(TINY_STUDY | {"generalisation_gap": 0.2})
