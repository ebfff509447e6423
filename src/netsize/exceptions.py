"""Exceptions whose messages are shown to the user without a traceback."""


class UserError(Exception):
    """Invalid input or configuration. The message names the cause and the fix."""


class StoppedError(UserError):
    """Training was interrupted after saving a checkpoint."""

    def __init__(self) -> None:
        super().__init__("stopped on request. The work so far is saved; run again to resume.")


class MissingDependencyError(UserError, ImportError):
    """A feature needs an optional dependency that is not installed."""
