import os
import signal
import subprocess
import sys

import pytest

from netsize.exceptions import UserError
from netsize.utils.forks import run_in_forks

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")  # the test process may have threads


def test_run_in_forks_returns_results_of_closures_in_order():
    results = run_in_forks([lambda index=index: (index, os.getpid()) for index in range(5)], 2)
    assert [index for index, _ in results] == list(range(5))
    assert all(pid != os.getpid() for _, pid in results) == (sys.platform == "linux")


def test_run_in_forks_raises_the_error_of_a_task():
    def raise_error():
        raise UserError("the cause")

    with pytest.raises(UserError, match="the cause"):
        run_in_forks([int, raise_error], 2)


@pytest.mark.skipif(sys.platform != "linux", reason="tasks are forked only on Linux")
def test_run_in_forks_workers_exit_when_their_parent_is_killed():
    program = (
        "import os, signal; from netsize.utils.forks import run_in_forks; "
        "run_in_forks([int, lambda: os.kill(os.getppid(), signal.SIGKILL)], 2)"
    )
    # Reading the output ends only once the workers have closed it too.
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert process.returncode == -signal.SIGKILL
