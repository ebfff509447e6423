"""Hashes of configurations, files and source code."""

import ast
import hashlib
import json
from functools import cache
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]
DIGEST_LENGTH = 16
DIGEST_GLOB = "[0-9a-f]" * DIGEST_LENGTH


def compute_digest(*values: object) -> str:
    """Return a short hash of JSON-serializable `values`. The order of dictionary keys does not affect it."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def compute_file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def compute_package_digest() -> str:
    """Hash netsize's own source. It keys compiled kernels and files that are cheap to rebuild, never runs."""
    paths = sorted(path for path in PACKAGE_DIRECTORY.rglob("*.*") if path.suffix in (".py", ".html", ".css"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:DIGEST_LENGTH]


def compute_source_digest(path: Path) -> str:
    """Hash the file at `path`. For a Python file, ignore comments, docstrings and formatting."""
    if path.suffix != ".py":
        return compute_file_sha256(path)
    tree = ast.parse(path.read_bytes())
    _remove_docstrings(tree)
    return compute_digest(ast.unparse(tree))


def _remove_docstrings(node: ast.AST) -> None:
    if not isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
        return
    if ast.get_docstring(node) is not None:
        del node.body[0]
    for statement in node.body:
        _remove_docstrings(statement)
