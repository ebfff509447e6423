"""Run functions in forked processes, which inherit their arguments and the imported libraries."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_inherited_tasks: list[Callable[[], Any]] = []  # set only in a worker


def run_in_forks(tasks: list[Callable[[], T]], process_count: int) -> list[T]:
    """Return the results of `tasks`. They run in this process unless it is on Linux, where forking is safe."""
    process_count = min(process_count, len(tasks))
    if process_count <= 1 or sys.platform != "linux":
        return [task() for task in tasks]
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(process_count, context, _initialize_worker, (tasks,)) as executor:
        return list(executor.map(_run_inherited_task, range(len(tasks))))


def _initialize_worker(tasks: list[Callable[[], Any]]) -> None:
    _inherited_tasks.extend(tasks)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A worker would otherwise wait for tasks forever after its parent is killed."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _run_inherited_task(index: int) -> Any:
    return _inherited_tasks[index]()
