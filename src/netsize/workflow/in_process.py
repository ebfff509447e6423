"""Run the stages of a study with an `answer` in the calling process.

Each stage depends on the previous one, so Snakemake would have nothing to schedule, and would only add start-up time.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from netsize.utils.events import report_job_events, translate_resource_errors
from netsize.workflow.session import Session
from netsize.workflow.stages.answer import fit_answer, render_report
from netsize.workflow.stages.data import fetch_table_if_missing, write_prepared_dataset
from netsize.workflow.stages.publish import publish_stages
from netsize.workflow.study_files import RESULT_STAGES, StudyFiles

# pandas temporarily changes the warning filters, and matplotlib its rcParams, which is not thread-safe.
LIBRARY_STATE_LOCK = threading.Lock()


def run_search_stages(files: StudyFiles, cores: int, write_logs: bool, on_progress: Callable[[str], None]) -> None:
    """Build and publish the results that are missing or outdated.

    With `write_logs`, each stage logs and reports events as its Snakemake job would. That reconfigures `logging` for
    the whole process, so only the command uses it. `on_progress` receives the steps of `fit_table`, then "render".
    """

    def enter_job(log_name: str) -> AbstractContextManager[None]:
        if not write_logs:
            return translate_resource_errors()
        log_file = files.log_directory / f"{log_name}.log"
        log_file.parent.mkdir(parents=True, exist_ok=True)
        return report_job_events(log_file)

    [dataset] = files.study.datasets
    info_file = files.get_info_file(dataset.name)
    with Session(files):
        if not info_file.exists():
            with enter_job(f"read/{info_file.stem}"):
                download_files = fetch_table_if_missing(files, dataset)
                write_prepared_dataset(files.serialize_dataset_spec(dataset.name), info_file, download_files)
        if files.is_published("report"):
            return

        if not _is_staged(files, "tables"):
            files.get_staging_marker("report").unlink(missing_ok=True)
            with enter_job("answer/search"), _build_stage(files, "tables") as result_files:
                fit_answer(
                    study_json=files.serialize_study_spec("tables"),
                    store_directory=str(files.store.directory),
                    cores=cores,
                    info_file=info_file,
                    search_file=str(files.search_file),
                    result_files=result_files,
                    working_directory=files.working_directory,
                    on_progress=on_progress,
                )

        if not _is_staged(files, "report"):
            on_progress("render")
            table_files = [path for path in files.list_staged_files("tables") if path.suffix == ".csv"]
            with enter_job("render/report"), _build_stage(files, "report") as result_files, LIBRARY_STATE_LOCK:
                render_report(files.serialize_study_spec("report"), info_file, table_files, result_files)

        with enter_job("publish/report"):
            staging_markers = [files.get_staging_marker(stage) for stage in RESULT_STAGES]
            publish_stages(staging_markers, files.list_result_names("report"), files.published_markers["report"])


def _is_staged(files: StudyFiles, stage: str) -> bool:
    return all(path.exists() for path in [files.get_staging_marker(stage), *files.list_staged_files(stage)])


@contextmanager
def _build_stage(files: StudyFiles, stage: str) -> Iterator[list[Path]]:
    """Yield the staged files of `stage` to write, and mark the stage as complete if the block succeeds."""
    marker = files.get_staging_marker(stage)
    marker.unlink(missing_ok=True)
    result_files = files.list_staged_files(stage)
    for path in result_files:
        path.parent.mkdir(parents=True, exist_ok=True)
    yield result_files
    marker.touch()
