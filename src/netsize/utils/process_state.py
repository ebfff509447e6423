"""Temporary changes to process-wide settings that stay correct when calls overlap in several threads."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager


class SharedExitStack:
    """Exits its contexts, in reverse order, when its last user leaves.

    A context such as `warnings.catch_warnings` restores the state that it found. If each thread exited its own, a
    thread that entered second and left last would restore the first thread's temporary state permanently.
    One dedicated thread enters and exits all contexts, since threadpoolctl lets only the thread that set a
    process-wide limit restore it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._user_count = 0

    @contextmanager
    def enter_context(self, create_context: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
        """Take a factory, since some contexts change the state as soon as they are created."""
        with self._lock:
            if not self._user_count:
                self._executor = ThreadPoolExecutor(1)
            self._executor.submit(lambda: self._stack.enter_context(create_context())).result()
            self._user_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._user_count -= 1
                if not self._user_count:
                    with self._executor:
                        self._executor.submit(self._stack.close).result()


PROCESS_STATE = SharedExitStack()
