rule fetch:
    output:
        download_file=WORK_DIRECTORY / "downloads" / "{data}.parquet",
    log:
        LOG_DIRECTORY / "fetch" / "{data}.log",
    params:
        stage="data:fetch_table",
        dataset_json=lambda wildcards: DOWNLOADS[wildcards.data].model_dump_json(exclude_unset=True, exclude={"sizes"}),
        # The mirror affects no result. Snakemake ignores changes to a param function that takes `input`.
        mirror=lambda wildcards, input: study.mirror,
    localrule: True  # compute nodes often have no network
    resources:
        runtime=create_retry_resource(30),
        mem_mb=create_retry_resource(2000),
    conda:
        get_environment("data")
    script:
        "../scripts/run_stage.py"


rule generate:
    output:
        **get_prepared_outputs("generated"),
    log:
        LOG_DIRECTORY / "generate" / "{data}.log",
    params:
        stage="data:write_prepared_dataset",
        spec_json=lambda wildcards: files.serialize_dataset_spec(get_dataset(wildcards).name),
    localrule: True
    resources:
        runtime=create_retry_resource(30),
        mem_mb=create_retry_resource(2000),
    conda:
        get_environment("data")
    script:
        "../scripts/run_stage.py"


use rule generate as read with:
    input:
        download_files=list_download_files,
    output:
        **get_prepared_outputs("read"),
    log:
        LOG_DIRECTORY / "read" / "{data}.log",
    localrule: True  # `use rule` does not inherit this


rule check:
    input:
        info_files=list_info_files(),
    output:
        marker=CHECKED_MARKER,
    log:
        LOG_DIRECTORY / "check" / "datasets.log",
    params:
        stage="data:check_datasets",
        study_json=create_literal_param(files.serialize_check_spec()),
    priority: 3  # all training waits for it
    localrule: True
    resources:
        runtime=create_retry_resource(5),
        mem_mb=create_retry_resource(500),
    conda:
        get_environment("data")
    script:
        "../scripts/run_stage.py"
