"""Job progress events. Each job keeps its latest event in a small JSON file, which any cluster node can read."""

import json
import logging
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from netsize.exceptions import StoppedError, UserError
from netsize.utils.hashing import DIGEST_GLOB, compute_digest


@dataclass
class Event:
    log: str  # the path of the job's log file
    state: str = "running"  # then "finished", "stopped" or "failed"
    message: str = ""
    cost: float | None = None  # of the job's pending training, in the cost model's seconds
    cost_left: float | None = None
    engine_seconds: float = 0.0


_active_events: list[Event] = []  # one inside `report_job_events`, otherwise none


def emit_event(**changes: object) -> None:
    """Update the fields of this job's event, and write it. Outside a job, do nothing."""
    for event in _active_events:
        vars(event).update(changes)
        path = get_event_file(Path(event.log))
        with suppress(OSError):  # writing the job's outputs reports a full disk
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(vars(event)), "utf-8")


@contextmanager
def report_job_events(log_file: Path) -> Iterator[None]:
    """Run the block as a job that logs to `log_file`.

    Every exception is recorded as an event and raised as a UserError. An unexpected one's traceback is logged.
    """
    with ExitStack() as stack:
        stack.enter_context(_log_to_file(log_file))
        _active_events.append(Event(str(log_file)))
        stack.callback(_active_events.pop)
        emit_event()
        try:
            with _translate_unexpected_errors(log_file), translate_resource_errors():
                yield
        except UserError as error:
            logging.error("%s", error)
            emit_event(state="stopped" if isinstance(error, StoppedError) else "failed", message=str(error))
            raise
        emit_event(state="finished")


@contextmanager
def translate_resource_errors() -> Iterator[None]:
    """Raise OSError and MemoryError as a UserError that names the fix."""
    try:
        yield
    except OSError as error:
        hint = "Free some disk space or correct the path, then run again; saved work is kept."
        raise UserError(f"{error}. {hint}") from error
    except MemoryError as error:
        hint = "Run with fewer cores, or on a machine with more memory; saved work is kept."
        raise UserError(f"out of memory. {hint}") from error


@contextmanager
def _translate_unexpected_errors(log_file: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        logging.error("%s", traceback.format_exc())
        raise UserError(f"unexpected {type(error).__name__}: {error}. The details are in {log_file}.") from error


@contextmanager
def _log_to_file(log_file: Path) -> Iterator[None]:
    """Send log records and warnings to `log_file` alone, and restore the logging configuration afterwards."""
    root_logger = logging.getLogger()
    previous_handlers = root_logger.handlers
    previous_level = root_logger.level
    previous_raise_exceptions = logging.raiseExceptions
    handler = logging.FileHandler(log_file, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    root_logger.handlers = [handler]
    root_logger.setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk is reported once, by `report_job_events`
    logging.getLogger("fontTools").setLevel(logging.WARNING)  # it logs many INFO records for each PDF
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        logging.raiseExceptions = previous_raise_exceptions
        root_logger.setLevel(previous_level)
        root_logger.handlers = previous_handlers
        with suppress(OSError):  # flushing fails on a full disk
            handler.close()


def get_event_file(log_file: Path) -> Path:
    """Return the event file of the job whose log is OUTPUT_DIRECTORY/logs/RULE/NAME.log."""
    return log_file.parents[2] / "work" / "events" / f"{compute_digest(log_file.parts[-2:])}.json"


def list_event_files(output_directory: Path) -> list[Path]:
    """Return the event files of the study's latest run."""
    return sorted(output_directory.glob(f"work/events/{DIGEST_GLOB}.json"))


def read_events(paths: list[Path]) -> Iterator[Event]:
    """Yield the events in `paths`, skipping any file that its job is rewriting."""
    for path in paths:
        with suppress(OSError, ValueError):
            yield Event(**json.loads(path.read_bytes()))
