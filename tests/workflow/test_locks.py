import errno
import fcntl
import os
from contextlib import ExitStack

import pytest

from netsize.engines.devices import Device, try_lock_device
from netsize.utils import files
from netsize.workflow.session import is_running, lock_study


def make_flock_fail(monkeypatch, error_number):
    def raise_error(*_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(fcntl, "flock", raise_error)


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_lock_study_unsupported_locks_warns_once_and_leaves_no_lock(tmp_path, monkeypatch, caplog, error_number):
    make_flock_fail(monkeypatch, error_number)
    files._warn_locks_unsupported.cache_clear()
    gpu = Device("cuda", 0, "a GPU", "uuid", 1)
    with lock_study(tmp_path), ExitStack() as device_locks:  # the files are now as a killed process leaves them
        assert try_lock_device(gpu, device_locks)
        assert not is_running(tmp_path)
    assert caplog.text.count("has no locks") == 1


def test_lock_study_excludes_others_until_released(tmp_path):
    with lock_study(tmp_path):
        assert is_running(tmp_path)
    assert not is_running(tmp_path)


def test_lock_study_io_error_is_raised(tmp_path, monkeypatch):
    make_flock_fail(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="Input/output"):
        lock_study(tmp_path)
