"""The benchmarks take too long to run here, and need packages that the tests do not."""

import ast
from importlib import import_module

from helpers.projects import REPOSITORY_ROOT


def test_benchmark_imports_from_netsize_exist():
    nodes = [
        node
        for path in (REPOSITORY_ROOT / "benchmarks").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
    ]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("netsize")]
    assert imports
    for node in imports:
        for name in (alias.name for alias in node.names):
            assert hasattr(import_module(node.module), name) or import_module(f"{node.module}.{name}")
