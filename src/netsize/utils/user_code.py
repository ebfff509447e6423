"""Loading and hashing of the functions and classes that a study names as module:name."""

import ast
import importlib.util
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from netsize.exceptions import UserError
from netsize.utils.hashing import PACKAGE_DIRECTORY, compute_digest, compute_file_sha256, compute_source_digest

SYSTEM_DIRECTORIES = ("/etc", "/proc", "/sys", "/usr/lib", "/usr/share")
NON_USER_DIRECTORIES = {PACKAGE_DIRECTORY, Path(sysconfig.get_path("stdlib")), *map(Path, SYSTEM_DIRECTORIES)}
NON_USER_DIRECTORY_NAMES = {"site-packages", "dist-packages", "__pycache__"}


def load_object(key: str, import_path: str) -> Any:
    """Import `import_path` from the working directory or an installed package. Errors name the study's `key`."""
    _add_working_directory_to_path()
    try:
        return pkgutil.resolve_name(import_path)
    except Exception as error:  # importing runs the user's code, which can raise anything
        raise UserError(
            f"{key}: cannot load {import_path} ({type(error).__name__}: {error}). "
            "Check the spelling, and keep the module in the working directory."
        ) from None


def compute_code_digest(key: str, import_path: str) -> str:
    """Return a hash of the module that defines `import_path`, and of the user's modules that it uses or imports."""
    loaded_object = load_object(key, import_path)
    module_name = getattr(loaded_object, "__module__", None) or type(loaded_object).__module__
    modules = _find_referenced_modules(sys.modules[module_name])
    files = [Path(str(module.__file__)) for module in modules if getattr(module, "__file__", None)]
    imported_files = find_imported_files(import_path.partition(":")[0])
    files += [path for path in imported_files if is_user_file(path) and path not in files]
    return compute_digest([compute_file_digest(path) for path in files])


def find_imported_files(module_name: str, directories: list[str] | None = None) -> list[Path]:
    """Return the file of `module_name` and the user's files that it imports transitively, without running them.

    Modules outside its own package are searched for in `directories`, or by default in sys.path.
    """
    _add_working_directory_to_path()
    names = [module_name]
    files = []
    for name in names:  # the list grows
        is_same_package = name.partition(".")[0] == module_name.partition(".")[0]
        spec = _find_spec(name, None if is_same_package else directories)
        parent_name = name.rpartition(".")[0]
        dependencies = [parent_name]
        if spec and spec.origin and spec.has_location:
            path = Path(spec.origin)
            if name == module_name or (is_user_file(path) and path.stat().st_size):
                files.append(path)
            if is_user_file(path):
                dependencies += _parse_imports(path, name if spec.submodule_search_locations else parent_name)
        names += [dependency for dependency in dict.fromkeys(dependencies) if dependency and dependency not in names]
    return files


def is_user_file(path: Path) -> bool:
    """Return whether `path` is outside netsize, the standard library, installed packages and the system."""
    return NON_USER_DIRECTORY_NAMES.isdisjoint(path.parts) and NON_USER_DIRECTORIES.isdisjoint(path.parents)


def compute_file_digest(path: Path) -> str:
    """Return a hash of `path`, or "" if it cannot be read. The comments of a Python file do not affect it."""
    with suppress(OSError):
        try:
            return compute_source_digest(path) if path.is_file() else ""
        except (SyntaxError, ValueError):
            return compute_file_sha256(path)
    return ""


def _add_working_directory_to_path() -> None:
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))


def _find_referenced_modules(root_module: ModuleType) -> list[ModuleType]:
    """Return `root_module` and the local modules that its globals refer to, transitively."""
    modules = [root_module]
    for module in modules:  # the list grows
        if not _is_local_module(module):
            continue
        for member in vars(module).values():
            source = member if isinstance(member, ModuleType) else sys.modules.get(getattr(member, "__module__", ""))
            if source and _is_local_module(source) and source not in modules:
                modules.append(source)
    return modules


def _find_spec(name: str, directories: list[str] | None) -> ModuleSpec | None:
    """Resolve `name` one component at a time, because `find_spec` on a dotted name imports its parent packages."""
    top_name, *child_names = name.split(".")
    try:
        spec = PathFinder.find_spec(top_name, directories) if directories else importlib.util.find_spec(top_name)
    except ValueError:  # such as __main__
        return None
    for child_name in child_names:
        spec = spec and PathFinder.find_spec(child_name, list(spec.submodule_search_locations or []))
    return spec


def _parse_imports(path: Path, package: str) -> Iterator[str]:
    """Yield the absolute names in the import statements of `path`, which belongs to `package`."""
    with suppress(SyntaxError, ValueError):  # importing the file reports these
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):  # a relative import outside any package
                    module_name = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{module_name}.{alias.name}" for alias in node.names)


def _is_local_module(module: ModuleType) -> bool:
    """Return whether the file of `module` is under the working directory, and neither netsize's nor installed."""
    parents = Path(getattr(module, "__file__", None) or "/").parents
    return Path.cwd() in parents and {PACKAGE_DIRECTORY, Path(sysconfig.get_path("purelib"))}.isdisjoint(parents)
