"""Snakemake's SLURM executor, extended to detect every job that ends.

The plugin waits indefinitely for a job that is preempted or that `squeue` no longer lists, and loses all jobs when
`squeue` fails. None of its settings changes that.
"""

import shlex
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import snakemake_executor_plugin_slurm as slurm_plugin
import snakemake_executor_plugin_slurm_jobstep as jobstep_plugin
from snakemake_executor_plugin_slurm.job_status_query import query_job_status
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

UNLISTED_STATE = "no longer in squeue"
# A job that SLURM requeues after a preemption or a node failure is PENDING instead.
FAILED_STATES = {
    "BOOT_FAIL",
    "CANCELLED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
    UNLISTED_STATE,
}


def replace_slurm_executor() -> None:
    ExecutorPluginRegistry().get_plugin("slurm").executor = Executor
    ExecutorPluginRegistry().get_plugin("slurm-jobstep").executor = JobStepExecutor


class JobStepExecutor(jobstep_plugin.Executor):
    """Runs inside a SLURM job. Both plugins put the interpreter's path into a shell command unquoted."""

    def get_python_executable(self) -> str:
        return shlex.quote(super().get_python_executable())


class Executor(slurm_plugin.Executor):
    def __init__(self, workflow: Any, logger: Any) -> None:
        super().__init__(workflow, logger)
        self._marker_directory = Path(self.tmpdir)

    def get_python_executable(self) -> str:
        return shlex.quote(super().get_python_executable())

    def get_job_exec_suffix(self, job: Any) -> str:
        return f"touch {shlex.quote(str(self._get_success_marker(job)))}"

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        """Report the jobs that have ended, and yield the others."""
        if not active_jobs or self.get_status_command() != "squeue":
            async for job_info in super().check_active_jobs(active_jobs):
                yield job_info
            return
        command = f"squeue --all --array --states=all --noheader --format=%i|%T --name={self.run_uuid}"
        states, _ = await query_job_status(command, self.logger)
        for job_info in active_jobs:
            state = None if states is None else states.get(job_info.external_jobid, UNLISTED_STATE)
            log_file = job_info.aux["slurm_logfile"]
            if state == "COMPLETED" or (state == UNLISTED_STATE and self._get_success_marker(job_info.job).exists()):
                self.report_job_success(job_info)
                if not self.workflow.executor_settings.keep_successful_logs:
                    log_file.unlink(missing_ok=True)
            elif state in FAILED_STATES:
                message = f"SLURM job {job_info.external_jobid} did not succeed: {state}. "
                self.report_job_error(job_info, msg=message, aux_logs=[str(log_file)])
            else:
                yield job_info

    def _get_success_marker(self, job: Any) -> Path:
        """Return the file that `job` creates on success, which remains after `squeue` stops listing the job."""
        return self._marker_directory / f"{job.jobid}.{job.attempt}.succeeded"
