from netsize.data.dataset import list_array_files
from netsize.planning.resources import JobResources, double_per_attempt
from netsize.workflow.preflight import open_study
from netsize.workflow.session import Session
from netsize.workflow.slurm import replace_slurm_executor
from netsize.workflow.snakemake_support import get_stamp_file, patch_snakemake, update_stamp_file, write_caption_file

patch_snakemake()
replace_slurm_executor()

PREFIX = Path(workflow.modifier.path_modifier.replace_prefix("file")).parent

with exit_on_user_error():
    # Cluster jobs parse this file again, and need not repeat the checks.
    files = open_study(config, run_checks=workflow.is_main_process, prefix=PREFIX)

study = files.study
session = Session(files)
job_resources = JobResources(files)
if IS_MODULE and workflow.is_main_process and not workflow.output_settings.dryrun:
    session.claim_run_files()  # Snakemake runs no module's `onstart`

WORK_DIRECTORY = study.output_directory / "work"
LOG_DIRECTORY = study.output_directory / "logs"
STORE_DIRECTORY = str(files.store.directory)
CHECKED_MARKER = WORK_DIRECTORY / "markers" / "checked"
GPU_RESOURCES = {"gpu": 1} if study.engine == "gpu" and not study.answer else {}
DOWNLOADS = {
    files.get_download_id(dataset): dataset for dataset in study.datasets_by_name.values() if dataset.is_download
}


wildcard_constraints:
    data=r"[^/]+-[0-9a-f]{10}",


def remove_prefix(path):
    """Return `path` as a rule declares it. Snakemake prepends a module's prefix itself."""
    return path if path.is_absolute() else path.relative_to(PREFIX)


def remove_prefixes(paths):
    return list(map(remove_prefix, paths))


def create_retry_resource(amount):
    """Return a resource function that starts at `amount` and doubles with each attempt."""
    return lambda wildcards, attempt: double_per_attempt(amount, attempt)


def create_literal_param(text):
    """Return a param function for `text`. In a plain string, Snakemake would treat braces as wildcards."""
    return lambda wildcards: text


def get_published_marker(stage):
    return remove_prefix(files.published_markers[stage])


def get_staged_outputs(stage):
    return {
        "result_files": remove_prefixes(files.list_staged_files(stage)),
        "marker": remove_prefix(files.get_staging_marker(stage)),
    }


def get_publish_inputs(last_stage):
    staged_outputs = [get_staged_outputs(stage) for stage in files.list_published_stages(last_stage)]
    return {
        "staged_files": [path for outputs in staged_outputs for path in outputs["result_files"]],
        "staging_markers": [outputs["marker"] for outputs in staged_outputs],
        "stamp": prepare_stamp_input(last_stage),
    }


def prepare_stamp_input(stage):
    """Return the stamp file, made newer than all results of `stage` if any is outdated or missing."""
    stamp_file = get_stamp_file(files.output_directory)
    is_published = files.is_published(stage)
    if not (PREFIX / stamp_file).exists() or (workflow.is_main_process and not is_published):
        update_stamp_file(PREFIX / stamp_file)
    return ancient(stamp_file) if is_published else stamp_file


def list_result_outputs(stage):
    """Return the plain-named files of `stage`. Those with a caption are marked for `snakemake --report`."""
    outputs = []
    for name, caption in files.output_captions[stage].items():
        path = study.output_directory / name
        outputs.append(report(path, write_caption_file(caption), study.name) if caption else path)
    return outputs


def list_info_files():
    return remove_prefixes(map(files.get_info_file, study.datasets_by_name))


def get_prepared_outputs(subdirectory):
    info_file = WORK_DIRECTORY / subdirectory / "{data}.json"
    return {"info_file": info_file, "array_files": list_array_files(info_file)}


def get_dataset(wildcards):
    return files.dataset_by_id[wildcards.data]


def list_download_files(wildcards):
    dataset = get_dataset(wildcards)
    return [remove_prefix(files.get_download_file(dataset))] if dataset.is_download else []


def get_environment(name):
    """Return the conda environment file `name`: the project's if it has one, and otherwise netsize's."""
    project_file = PROJECT_DIRECTORY / "envs" / f"{name}.yaml"
    return str(project_file if project_file.is_file() else NETSIZE_HOME / "envs" / f"{name}.yaml")


def get_training_environment(default_name):
    run_configs = files.run_configs.values()
    if study.engine == "torch" or not all(run.training_config.has_built_in_optimizer for run in run_configs):
        return get_environment("torch")
    if GPU_RESOURCES:
        return get_environment("gpu")
    if any(run.cpu_engine == "lm" for run in run_configs):
        return get_environment("results")
    return get_environment(default_name)
