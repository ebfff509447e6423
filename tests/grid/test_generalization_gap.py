import numpy as np
import pandas as pd
import pytest

import netsize
from netsize import theory
from netsize.grid.generalization_gap import find_sufficient_size


def test_find_sufficient_size_requires_small_gap_at_all_larger_sizes():
    curve = pd.DataFrame({"size": [10, 20, 40, 80], "gap": [0.05, 0.3, 0.1, 0.02]})
    assert [find_sufficient_size(curve, max_gap) for max_gap in (0.5, 0.1, 0.05)] == [10, 40, 80]
    assert np.isnan(find_sufficient_size(curve, 0.01))


@pytest.mark.slow
def test_gap_study_reports_measured_size_and_bound(project):
    dataset = {"name": "c", "bundled": "breast_cancer", "sizes": [12, 300]}
    study = {"name": "g", "datasets": [dataset], "widths": [4], "depths": [1], "seeds": 11, "boosted_trees": False}
    results = netsize.run_study(study | {"generalisation_gap": 0.06, "training": {"steps": 500, "select": "last"}})
    runs = results.tables["runs"].query("size == 300")
    gaps = sorted(runs["test_error_rate"] - runs["train_error_rate"])
    assert results.tables["gaps"]["gap"][1] == pytest.approx(gaps[-2])
    [sample_sizes] = results.tables["rows_for_gap"].itertuples()
    sauer_bound = theory.thm1_m_growth(theory.vc_growth(int(theory.relu_pdim(30, 4, 1))), 0.06, 0.1)
    assert (sample_sizes.enough_rows, sample_sizes.bound_rows) == (300, sauer_bound)
    assert 'id="gap_by_size"' in results.report.read_text()
