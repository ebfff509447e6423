import os
import subprocess
import sys

import pytest
from helpers.projects import REPOSITORY_ROOT

# docs/cluster.md lists all that the benchmarks may import, apart from a GPU image's own libraries.
BLOCKED_MODULES = ("snakemake", "pandas", "yaml", "typer", "filelock", "numba", "cuda")
PROGRAM = f"""
import sys
sys.modules |= dict.fromkeys({BLOCKED_MODULES})
import pytest
from helpers.simulated_gpu import SimulatedDriver
SimulatedDriver().install(pytest.MonkeyPatch()).attributes |= {{16: 1, 81: 2048, 97: 2048}}
from benchmarks import gpu, gpu_layouts
device = gpu.find_device()
problem = gpu.Problem(gpu.Architecture(2, 3, 1), batch_size=4, steps_per_epoch=1)
gpu.check_matches_cpu(device, problem)
print(gpu.time_kernel(device, problem, 1).steps_per_second)
"""


@pytest.mark.slow
def test_gpu_benchmark_without_workflow_libraries_checks_and_times_kernel():
    python_path = os.pathsep.join(str(REPOSITORY_ROOT / directory) for directory in ("src", "tests"))
    environment = os.environ | {"PYTHONPATH": python_path}
    assert float(subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=REPOSITORY_ROOT, env=environment)) > 0
