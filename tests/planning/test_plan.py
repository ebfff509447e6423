"""`netsize plan` and `netsize status`."""

import pytest
from helpers.projects import open_tiny_inventory

from netsize.data import synthetic
from netsize.planning.estimate import TimeEstimator


@pytest.mark.slow
def test_plan_and_status_follow_progress_and_write_partial_report(project):
    project.write_study(job_per=["width"])
    plan_output = project.run_netsize("plan", "study.yaml")
    assert "12: 0 finished, 12 to train" in plan_output
    assert "2 with job_per: [width], 2 to run" in plan_output
    assert "no net has finished" in project.run_netsize("status", "study.yaml", "--report", expect_success=False)

    project.compute_tables(widths=["d"])
    assert "6 of 12 finished" in project.run_netsize("status", "study.yaml", "--report")
    assert "Partial report: 6 of 12 nets" in (project.output_directory / "partial" / "report.html").read_text()
    assert not (project.output_directory / "report.html").exists()

    run_output = project.run_netsize("run", "study.yaml")
    assert "did best on the validation rows" in run_output
    assert "results/tiny/report.html" in run_output
    assert "tiny: finished" in project.run_netsize("status", "study.yaml")


def test_plan_generates_only_required_rows(project, monkeypatch):
    generate_rows = synthetic.generate_rows

    def generate_few_rows(dataset, seed, part, row_count):
        assert row_count <= max_row_count
        return generate_rows(dataset, seed, part, row_count)

    project.compute_tables()
    monkeypatch.setattr(synthetic, "generate_rows", generate_few_rows)
    max_row_count = 0
    assert open_tiny_inventory(seeds=5, sizes=[60, 70]).finished_net_count == 12

    max_row_count = 2000
    datasets = [{"name": "a", "function": "bowl", "inputs": 1}]
    inventory = open_tiny_inventory(datasets=datasets, sizes=[20_000_000], seeds=16, training={"optimizer": "sgd"})
    assert (inventory.net_count, inventory.finished_net_count) == (64, 0)
    assert TimeEstimator(inventory, 2).calibrate_speed().estimate_seconds() > 0
