STAGE_MODULE = "answer"
RENDER_INPUTS = {"info_file": list_info_files()[0]}


rule answer:
    input:
        **RENDER_INPUTS,
    output:
        **get_staged_outputs("tables"),
    log:
        LOG_DIRECTORY / "answer" / "search.log",
    params:
        stage="answer:fit_answer",
        study_json=create_literal_param(files.serialize_study_spec("tables")),
        search_file=create_literal_param(str(files.search_file)),
        store_directory=STORE_DIRECTORY,
        cores=lambda wildcards, threads: threads,
    threads: min(workflow.resource_settings.cores or 1, 16)
    resources:
        runtime=lambda wildcards, input, attempt: job_resources.estimate_search_minutes(input.info_file, attempt),
        mem_mb=lambda wildcards, input, threads, attempt: job_resources.estimate_search_megabytes(
            input.info_file, threads, attempt
        ),
    conda:
        get_training_environment("results")
    script:
        "../scripts/run_stage.py"
