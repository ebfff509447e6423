import os
import signal
from pathlib import Path

import pytest
from helpers.houses import houses, prepared  # noqa: F401
from helpers.projects import Project
from helpers.simulated_gpu import SimulatedDriver

from netsize.training.run_store import RunStore

os.environ["OMP_NUM_THREADS"] = "1"  # the tests run in parallel
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell job and its children would ignore it


@pytest.fixture(scope="session", autouse=True)
def isolate_cache(tmp_path_factory):
    """Keep out of the user's cache. Parallel workers share this one, as jobs do."""
    directory = tmp_path_factory.getbasetemp()
    os.environ["NETSIZE_CACHE"] = str(
        (directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory) / "cache"
    )


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def driver(monkeypatch):
    """NVIDIA's driver, with two stand-ins for an H100."""
    return SimulatedDriver().install(monkeypatch)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return RunStore(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def shared_data():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real tables are not distributed with netsize, and there is no copy beside the checkout")
    return directory
