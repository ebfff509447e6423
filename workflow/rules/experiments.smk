import json

STAGE_MODULE = "experiments"
RENDER_INPUTS = {"job_directories": [WORK_DIRECTORY / "measured" / job_id for job_id in files.experiment_jobs]}
AGGREGATE_INPUTS = RENDER_INPUTS


rule measure:
    output:
        job_directory=directory(WORK_DIRECTORY / "measured" / "{job}"),
    log:
        LOG_DIRECTORY / "measure" / "{job}.log",
    params:
        stage="experiments:run_experiment_job",
        spec_json=lambda wildcards: json.dumps(files.experiment_jobs[wildcards.job], sort_keys=True),
        store_directory=STORE_DIRECTORY,
    resources:
        runtime=create_retry_resource(60),
        mem_mb=create_retry_resource(4000),
        **GPU_RESOURCES,
    conda:
        get_training_environment("results")
    script:
        "../scripts/run_stage.py"
