import pytest

from netsize.data.reading import read_table


@pytest.fixture
def read_content(tmp_path):
    """Return a function that saves text or bytes as a file and calls `read_table` on it."""

    def save_and_read(content, name="table.csv", missing=()):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, missing)

    return save_and_read
