"""Tests on a real one-node SLURM, which local-slurm.sh installs and starts. That needs root on Debian."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from helpers.projects import REPOSITORY_ROOT, Project, write_csv

CLUSTER_SCRIPT = str(Path(__file__).with_name("local-slurm.sh"))
CLUSTER_EXEC = [CLUSTER_SCRIPT, "exec"]
pytestmark = pytest.mark.skipif(not os.environ.get("NETSIZE_TEST_SLURM"), reason="set NETSIZE_TEST_SLURM=1, as root")


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    os.environ["LOCAL_SLURM_CPUS"] = "4"
    subprocess.run([CLUSTER_SCRIPT, "start"], check=True)
    yield
    subprocess.run([CLUSTER_SCRIPT, "stop"], check=True)


@pytest.fixture
def _short_min_job_age():
    """`squeue` stops listing a job within seconds of its end."""
    config_file = Path(run_on_cluster("printenv", "SLURM_CONF").strip())
    original_config = config_file.read_text()
    config_file.write_text(original_config + "MinJobAge=2\n")
    run_on_cluster("scontrol", "reconfigure")
    yield
    config_file.write_text(original_config)
    run_on_cluster("scontrol", "reconfigure")


def build_cluster_command(project, *arguments, profile=REPOSITORY_ROOT / "slurm"):
    return [*CLUSTER_EXEC, *project.build_snakemake_command("--profile", str(profile), *arguments)]


def run_on_cluster(*command):
    return subprocess.run([*CLUSTER_EXEC, *command], capture_output=True, text=True, check=True).stdout


def list_active_jobs(rule):
    """Return the ids of the pending and running jobs of `rule`."""
    lines = run_on_cluster("squeue", "-ho", "%i %k").splitlines()
    return [line.split()[0] for line in lines if f"rule_{rule}" in line]


def parse_submitted_rules(output):
    return re.findall(r"submitted with SLURM jobid.*/rule_(\w+)", output)


def wait_until(condition, process):
    for _ in range(3000):
        if condition():
            return
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.1)
    pytest.fail("the workflow hangs")


def run_locally(project, **study):
    """Return another project, in which `study` has run without SLURM."""
    local_project = Project(project.directory / "local")
    local_project.directory.mkdir()
    local_project.write_study(**study)
    local_project.run_and_count_trained_nets()
    return local_project


def suspend_job(project, job_id):
    for process in psutil.process_iter(["cmdline", "environ"]):
        paths = [argument for argument in process.info["cmdline"] or [] if argument.startswith(str(project.directory))]
        if any(path.endswith("run_stage.py") for path in paths) and process.info["environ"]["SLURM_JOB_ID"] == job_id:
            process.suspend()


def test_slurm_job_per_net_gives_same_tables_as_local_run(project):
    project.write_study(seeds=2, job_per=["dataset", "width", "depth", "seed"])
    output = project.run_command(build_cluster_command(project))
    assert output.count("has been submitted with SLURM jobid") == 8 + 1  # the nets and the baselines
    assert "gpu" not in run_on_cluster("scontrol", "show", "jobs")
    local_project = run_locally(project, seeds=2)
    for name in ("runs", "summary", "baselines", "comparisons", "grid", "curves"):
        assert project.read_table_text(name) == local_project.read_table_text(name)
    assert (project.output_directory / "report.html").exists()


def test_slurm_table_study_submits_only_answer_rule(project):
    write_csv("mine.csv")
    project.write_study(datasets=[{"name": "mine", "path": "mine.csv", "target": "y"}], sizes=["all"], answer={})
    assert set(parse_submitted_rules(project.run_command(build_cluster_command(project)))) == {"answer"}
    assert (project.output_directory / "model.json").exists()


@pytest.mark.parametrize("cause", ["scancel", "time limit"])
def test_slurm_terminated_job_resumes_from_checkpoint(project, cause):
    training = {"epochs": 8000, "patience": None}
    study = {"sizes": [2000], "widths": [24], "depths": [3], "seeds": 8, "training": training}
    project.write_study(**study)
    command = build_cluster_command(project, "--", "tables")
    process = project.start_process(command)
    wait_until(project.is_training, process)
    [job_id] = list_active_jobs("train")
    suspend_job(project, job_id)  # SLURM checks time limits only twice a minute. It resumes a job to terminate it.
    if cause == "scancel":
        run_on_cluster("scancel", job_id)
    else:
        run_on_cluster("scontrol", "update", f"JobId={job_id}", "TimeLimit=0:01", "EndTime=now+2")
    output = process.communicate()[0]
    if process.returncode:
        output += project.run_command(command)
    assert "resuming 8 nets after epoch" in next(project.output_directory.glob("logs/train/*.log")).read_text(), output
    if cause == "time limit":
        runtimes = set(map(int, re.findall(r"rule train:.*?runtime=(\d+)", output, re.DOTALL)))
        first_minutes, second_minutes = sorted(runtimes)
        assert second_minutes >= 2 * first_minutes - 1
    assert project.read_table_text() == run_locally(project, **study).read_table_text()


def test_slurm_preempted_job_is_retried_after_squeue_recovers(project):
    squeue_wrapper = project.directory / "squeue"
    squeue_wrapper.write_text(
        f'#!/bin/sh\n[ -e "$0.up" ] && exec {shutil.which("squeue")} "$@"\ntouch "$0.failed"\nexit 1\n'
    )
    squeue_wrapper.chmod(0o755)
    project.write_study(training={"epochs": 1_000_000, "patience": None}, sizes=[2000])
    variables = {"PATH": f"{project.directory}:{os.environ['PATH']}"}
    process = project.start_process(build_cluster_command(project, "--", "tables"), env=variables)
    try:
        wait_until(lambda: project.is_training() and squeue_wrapper.with_suffix(".failed").exists(), process)
        [job_id] = list_active_jobs("train")
        run_on_cluster("srun", "--partition=urgent", "--cpus-per-task=4", "true")
        assert run_on_cluster("squeue", "--states=all", "-ho", "%T", "-j", job_id).strip() == "PREEMPTED"
        squeue_wrapper.with_suffix(".up").touch()
        wait_until(lambda: list_active_jobs("train"), process)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        run_on_cluster("scancel", "--user=root")


@pytest.mark.usefixtures("_short_min_job_age")
def test_slurm_unlisted_job_is_retried_only_if_it_failed(project):
    project.write_study()
    process = project.start_process(build_cluster_command(project, "--", "tables"))
    wait_until(lambda: list_active_jobs("train") and list_active_jobs("baselines"), process)
    process.send_signal(signal.SIGSTOP)
    run_on_cluster("scancel", *list_active_jobs("train"))
    wait_until(lambda: not run_on_cluster("squeue", "--states=all", "-h"), process)
    process.send_signal(signal.SIGCONT)
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output
    assert "no longer in squeue" in output
    assert sorted(parse_submitted_rules(output)) == ["baselines", "train", "train"]


def test_slurm_gpu_engine_requests_gpu_only_for_training_job(project):
    project.write_study(engine="gpu")
    profile_text = (REPOSITORY_ROOT / "slurm" / "config.yaml").read_text()
    profile_text = re.sub(r"(?m)^# (?=  |\S+:$)", "", profile_text).replace("my_gpu_partition", "gpu")
    profile_text = profile_text.replace("my_partition", "main").replace("slurm_account: my_account", "")
    profile = project.directory / "profile"
    profile.mkdir()
    (profile / "config.yaml").write_text(profile_text)
    output = project.run_command(
        build_cluster_command(project, "--retries", "0", profile=profile), expect_success=False
    )
    assert "netsize: engine:" in output  # the job finds no device, since the cluster's GPUs are placeholders
    [gpu_job] = [job for job in run_on_cluster("scontrol", "show", "jobs").split("\n\n") if "gres" in job.lower()]
    assert "rule_train" in gpu_job
    assert run_on_cluster("squeue", "--states=all", "--partition=gpu", "-ho", "%k").startswith("rule_train")
    assert len(run_on_cluster("squeue", "--states=all", "--partition=gpu", "-h").splitlines()) == 1
