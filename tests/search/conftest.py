import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture
def limit_blas_threads():
    """Use one BLAS thread, as `fit_table` does. On small matrices, several are much slower."""
    with threadpool_limits(1):
        yield
