STAGE_MODULE = "grid"
RENDER_INPUTS = {"info_files": list_info_files()}
AGGREGATE_INPUTS = {
    **RENDER_INPUTS,
    "checked": CHECKED_MARKER,  # if `check` has to run, Snakemake schedules only the jobs that depend on it
    "job_files": remove_prefixes(map(files.get_job_file, files.jobs)),
    "baselines_files": remove_prefixes(map(files.get_baselines_file, study.datasets_by_name)),
}


rule train:
    input:
        info_files=lambda wildcards: remove_prefixes(files.get_job_info_files(wildcards.job).values()),
        checked=ancient(CHECKED_MARKER),
    output:
        job_file=WORK_DIRECTORY / "jobs" / "{job}.npz",
    log:
        LOG_DIRECTORY / "train" / "{job}.log",
    params:
        stage="train:run_training_job",
        spec_json=lambda wildcards: files.serialize_job_spec(wildcards.job),
        store_directory=STORE_DIRECTORY,
    priority: lambda wildcards: job_resources.get_train_priority(wildcards.job)
    resources:
        runtime=lambda wildcards, input, attempt: job_resources.estimate_train_minutes(wildcards.job, attempt),
        mem_mb=lambda wildcards, input, attempt: job_resources.estimate_train_megabytes(wildcards.job, attempt),
        **GPU_RESOURCES,
    conda:
        get_training_environment("train")
    script:
        "../scripts/run_stage.py"


rule baselines:
    input:
        info_file=lambda wildcards: remove_prefix(files.get_info_file(get_dataset(wildcards).name)),
    output:
        baselines_file=WORK_DIRECTORY / "baselines" / f"{{data}}-{files.baselines_id}.csv",
    log:
        LOG_DIRECTORY / "baselines" / "{data}.log",
    params:
        stage="grid:evaluate_baselines",
        boosted_trees=study.boosted_trees,
    priority: 2  # these jobs are long, so they must not start last
    resources:
        runtime=lambda wildcards, input, attempt: job_resources.estimate_baselines_minutes(input.info_file, attempt),
        mem_mb=lambda wildcards, input, attempt: job_resources.estimate_baselines_megabytes(input.info_file, attempt),
    conda:
        get_environment("results")
    script:
        "../scripts/run_stage.py"
