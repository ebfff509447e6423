"""One function for each rule. Its parameters are the rule's inputs, outputs and params, matched by name."""

import inspect
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netsize.exceptions import UserError
from netsize.utils.events import report_job_events


def run_stage(params: Mapping[str, Any], inputs: Mapping[str, Any], outputs: Mapping[str, Any], log_file: str) -> None:
    """Call the function that `params["stage"]` names as MODULE:FUNCTION, then create the output `marker`, if any.

    A failure exits the process with a one-line message.
    """
    available_arguments = _convert_to_paths(inputs) | _convert_to_paths(outputs) | dict(params)
    try:
        with report_job_events(Path(log_file)):
            stage = pkgutil.resolve_name(f"{__name__}.{params['stage']}")
            parameters = inspect.signature(stage).parameters
            stage(**{name: value for name, value in available_arguments.items() if name in parameters})
            if "marker" in outputs:
                available_arguments["marker"].touch()
    except UserError as error:
        sys.exit(f"netsize: {error}")


def _convert_to_paths(files: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each value, a file name or a list of file names, to a Path or a list of Paths."""
    return {name: Path(value) if isinstance(value, str) else list(map(Path, value)) for name, value in files.items()}
