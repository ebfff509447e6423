"""Write an export's files without overwriting files of other origin."""

from pathlib import Path

from netsize.exceptions import UserError
from netsize.utils.files import write_atomically


def write_exports(contents: dict[Path, bytes], marker: str) -> None:
    """Write `contents`. An existing file must be empty or contain `marker`, as every export of this format does."""
    for path in contents:
        existing_content = path.read_bytes() if path.exists() else b""
        if existing_content and marker.encode() not in existing_content:
            raise UserError(f"netsize would overwrite {path}, which it did not write. Move it, or name another file.")
    for path, content in contents.items():
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
