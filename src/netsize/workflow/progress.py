"""Run a study with a progress bar on standard error, if that is a terminal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from netsize.data.dataset import DatasetInfo
from netsize.workflow.inventory import Inventory
from netsize.workflow.launch import launch_workflow, needs_snakemake
from netsize.workflow.study_files import StudyFiles

SEARCH_STEP_DESCRIPTIONS = {
    "read": "Preparing the data",
    "search": "Searching for the model",
    "refit": "Testing and refitting it",
    "evaluate": "Testing and refitting it",
    "render": "Writing the report",
}


def run_with_progress(files: StudyFiles, cores: int, snakemake_arguments: Sequence[str] = ()) -> None:
    """Run any study, as the command does: with Snakemake if it is needed, and with a log for each job."""
    if not needs_snakemake(files, snakemake_arguments):
        run_search_with_progress(files, cores, write_logs=True)
        return
    with _show_progress() as progress:
        launch_workflow(files, cores, snakemake_arguments, _create_poll_callback(files, progress))


def run_search_with_progress(files: StudyFiles, cores: int, write_logs: bool) -> None:
    """Run a study with an `answer` in this process. See `run_search_stages`."""
    from netsize.workflow.in_process import run_search_stages  # pandas is slow to import

    with _show_progress() as progress:
        run_search_stages(files, cores, write_logs, _add_search_task(progress))


@contextmanager
def _show_progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    progress = Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,  # runs in two threads would restore each other's replacements of the streams
        redirect_stderr=False,
        disable=not console.is_terminal,
    )
    with nullcontext() if progress.disable else progress:  # some versions of rich print a newline when disabled
        yield progress


def _add_search_task(progress: Progress) -> Callable[[str], None]:
    """Return a function that shows the description of a step of the search."""
    task_id = progress.add_task(SEARCH_STEP_DESCRIPTIONS["read"], total=None)
    return lambda step: progress.update(task_id, description=SEARCH_STEP_DESCRIPTIONS[step])


def _create_poll_callback(files: StudyFiles, progress: Progress) -> Callable[[], None]:
    """Return a function that updates `progress` from the files that Snakemake's jobs write."""
    if progress.disable:
        return lambda: None
    if files.study.experiments:
        progress.add_task("Running the experiments", total=None)
        return lambda: None
    if files.study.answer:
        show_step = _add_search_task(progress)
        return lambda: show_step("refit" if files.search_file.exists() else "search")
    return _GridProgress(files, progress).update


class _GridProgress:
    """The progress of a grid, weighted by the cost of each net."""

    def __init__(self, files: StudyFiles, progress: Progress) -> None:
        self._files = files
        self._progress = progress
        self._task_id = progress.add_task("Preparing the data", total=None)
        self._inventory: Inventory | None = None
        self._total_cost = 0.0

    def update(self) -> None:
        if not self._inventory:
            names = self._files.study.datasets_by_name
            try:
                infos = {name: DatasetInfo.read(self._files.get_info_file(name)) for name in names}
            except FileNotFoundError:  # a dataset is not prepared yet
                return
            self._inventory = Inventory(self._files, infos)
        remaining_costs = self._inventory.get_remaining_costs()
        if remaining_costs:
            remaining_cost = sum(remaining_costs.values())
            self._total_cost = max(self._total_cost, remaining_cost)
            pending_net_count = self._inventory.net_count - self._inventory.finished_net_count
            self._progress.update(
                self._task_id,
                description=f"Training {pending_net_count:,} nets",
                total=self._total_cost,
                completed=self._total_cost - remaining_cost,
            )
        elif self._task_id in self._progress.task_ids:  # the rest has no known duration, and a full bar looks frozen
            self._progress.remove_task(self._task_id)
            self._progress.add_task("Writing the tables and the report", total=None)
