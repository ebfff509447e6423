import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401  # loads the BLAS library
from threadpoolctl import threadpool_info, threadpool_limits

from netsize.search.thread_pool import create_thread_pool


def get_blas_limits():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def set_blas_limit(limit):
    """Use a short-lived thread, since threadpoolctl reserves the limit for a live thread that has set it."""
    with ThreadPoolExecutor(1) as executor:
        executor.submit(threadpool_limits, limit, "blas").result()


def test_thread_pools_with_overlapping_lifetimes_restore_process_state(request):
    """The first pool closes while the second is open, which reverses the order of nested contexts."""
    original_limit = max(get_blas_limits())
    request.addfinalizer(lambda: set_blas_limit(original_limit))
    set_blas_limit(2)
    expected_filters = [*warnings.filters]
    first_pool = create_thread_pool(1)
    second_pool = create_thread_pool(1)
    with ThreadPoolExecutor(1) as other_thread:
        first_pool.__enter__()
        warnings.filterwarnings("ignore", "left by a library")
        other_thread.submit(second_pool.__enter__).result()
        first_pool.__exit__(None, None, None)
        limits_while_open = get_blas_limits()
        other_thread.submit(second_pool.__exit__, None, None, None).result()
    assert limits_while_open == {1}
    assert get_blas_limits() == {2}
    assert warnings.filters == expected_filters
