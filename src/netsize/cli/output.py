"""The output format that `netsize plan` and `netsize status` share."""

import typer

LABEL_WIDTH = 11
MAX_LISTED_ITEMS = 10


def print_field(label: str, text: str) -> None:
    """Print `label` and `text` in two columns."""
    typer.echo(label.ljust(LABEL_WIDTH) + text)


def format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:,.1f} h"
