"""Run fits in parallel. Each fit uses one core, so no result depends on the core count."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

from netsize.utils.process_state import PROCESS_STATE

Result = TypeVar("Result")


class ThreadPool(ThreadPoolExecutor):
    """One worker for each core, with OpenMP limited to one thread in each."""

    def __init__(self, cores: int) -> None:
        super().__init__(cores, initializer=threadpool_limits, initargs=(1, "openmp"))
        self.cores = cores


@contextmanager
def create_thread_pool(cores: int) -> Iterator[ThreadPool]:
    """Yield a pool, with BLAS limited to one thread. On exit, cancel queued tasks and wait for running ones."""
    with (
        PROCESS_STATE.enter_context(warnings.catch_warnings),  # scikit-learn changes the filters in the workers
        PROCESS_STATE.enter_context(lambda: threadpool_limits(1)),  # for libraries with a process-wide limit
        threadpool_limits(1),  # for libraries with a limit for each thread
    ):
        pool = ThreadPool(cores)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def run_tasks(pool: Executor, tasks: Iterable[Callable[[], Result]]) -> list[Result]:
    """Return the results of `tasks`, in order. A worker of `pool` may call this.

    The calling thread runs each task that no idle worker has started, so nested calls cannot deadlock.
    """
    # A cancelled future stays in the queue, so it holds only an index, and not the arrays of its task.
    pending_tasks = dict(enumerate(tasks))

    def run_task(index: int) -> Result:
        return pending_tasks.pop(index)()

    futures = [pool.submit(run_task, index) for index in range(len(pending_tasks))]
    local_results = {index: run_task(index) for index, future in enumerate(futures) if future.cancel()}
    return [local_results[index] if index in local_results else future.result() for index, future in enumerate(futures)]
