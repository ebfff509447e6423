"""Validate and run a study in a child process, for `netsize.run_study`.

Validation imports and calls the user's code, which needs the study's working directory and changes `sys.path` and
`sys.modules`. None of that may affect the caller's process.
"""

import json
import sys
import tempfile
from pathlib import Path

from netsize.config.schema import Study
from netsize.exceptions import UserError
from netsize.utils.gc_settings import configure_gc
from netsize.workflow.launch import run_python_module
from netsize.workflow.preflight import open_study
from netsize.workflow.progress import run_with_progress

INTERRUPTED_EXIT_CODE = 130


def run_study_process(study: Study, cores: int, working_directory: Path) -> None:
    """Run `study` in `working_directory`, and raise the child process's error as a UserError."""
    with tempfile.TemporaryDirectory() as directory:
        study_file = Path(directory, "study.json")
        error_file = Path(directory, "error.txt")
        study_file.write_text(study.to_json(), "utf-8")
        exit_code = run_python_module([__name__, str(study_file), str(cores), str(error_file)], working_directory)
        if error_file.exists():
            raise UserError(error_file.read_text("utf-8"))
    if exit_code:
        raise UserError(f"the study's process ended with exit code {exit_code}. Saved work is kept for the next run.")


def main(study_file: str, cores: str, error_file: str) -> None:
    try:
        run_with_progress(open_study(json.loads(Path(study_file).read_bytes())), int(cores))
    except (UserError, OSError) as error:
        Path(error_file).write_text(str(error), "utf-8")
        sys.exit(1)
    except KeyboardInterrupt:  # the caller prints its own traceback
        sys.exit(INTERRUPTED_EXIT_CODE)


if __name__ == "__main__":
    configure_gc()
    main(*sys.argv[1:])
