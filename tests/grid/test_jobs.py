"""`job_per: auto`."""

from collections import Counter
from itertools import chain, product

import pytest
from helpers.projects import TINY_STUDY

from netsize.config.loading import parse_study
from netsize.grid.job_cost import JobCostModel
from netsize.grid.jobs import MAX_JOB_SECONDS, TARGET_JOB_COUNT, group_into_jobs

DATASET = {"name": "bowl", "function": "bowl", "inputs": 3, "noise": [0.1, 0.5]}
LARGE_GRID = {"sizes": [500, 8000], "widths": ["d", 30, 200], "depths": [1, 3, "log(n)"], "seeds": 50}


def build_study(**overrides):
    return parse_study({"name": "jobs", "protocol": "paper", "datasets": [DATASET]} | LARGE_GRID | overrides)


def estimate_job_seconds(study):
    return list(map(JobCostModel(study).estimate_seconds, group_into_jobs(study).values()))


@pytest.mark.parametrize("overrides", [{}, {"thin": {200: {"seeds": 3}}}, {"sweep": {"weight_decay": [0, 0.1]}}])
def test_auto_assigns_the_same_runs_as_a_single_job(overrides):
    def count_runs(job_per):
        slices = chain(*group_into_jobs(build_study(**overrides, job_per=job_per)).values())
        return Counter((*part[:3], *run) for part in slices for run in product(part.sizes, part.depths, part.seeds))

    assert count_runs("auto") == count_runs([])


def test_auto_bounds_the_longest_job_of_an_uneven_grid():
    seconds = estimate_job_seconds(build_study())
    assert max(seconds) <= min(1.1 * sum(seconds) / TARGET_JOB_COUNT, MAX_JOB_SECONDS)
    assert max(estimate_job_seconds(build_study(job_per=["dataset", "width", "depth"]))) > sum(seconds) / 3


def test_auto_gives_a_quick_study_one_job():
    assert list(group_into_jobs(parse_study(TINY_STUDY | {"job_per": "auto"}))) == ["bump_1"]


def test_auto_keeps_the_seeds_of_a_narrow_net_together():
    study = build_study(datasets=[DATASET | {"noise": 0.1}], sizes=[100_000], widths=[3], depths=[9], seeds=16)
    assert len(group_into_jobs(study)) == 1
    assert len(group_into_jobs(study.model_copy(update={"widths": ["256"]}))) == 16


def test_auto_gives_a_gpu_larger_jobs():
    grid = {"widths": ["d", 30]}
    assert len(group_into_jobs(build_study(**grid, engine="gpu"))) < len(group_into_jobs(build_study(**grid))) / 10


def test_auto_counts_a_slow_engine():
    grid = {"sizes": [200], "widths": [3, 4], "depths": [1, 2], "seeds": 2}
    assert len(group_into_jobs(build_study(**grid))) == 1
    assert len(group_into_jobs(build_study(**grid, engine="torch"))) >= 4
