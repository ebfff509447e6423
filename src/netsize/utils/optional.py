"""Checks for optional dependencies."""

from importlib.util import find_spec

from netsize.exceptions import MissingDependencyError


def is_torch_installed() -> bool:
    """Return whether torch is installed, without importing it."""
    return find_spec("torch") is not None


def require_torch(feature: str) -> None:
    """Raise MissingDependencyError if torch is not installed. `feature` is the subject of the message."""
    if not is_torch_installed():
        raise MissingDependencyError(f"{feature} needs torch. Run `pip install torch`, or install netsize[torch].")
