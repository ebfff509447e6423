STAGED_TABLES = get_staged_outputs("tables")


rule render:
    input:
        **RENDER_INPUTS,
        table_files=[path for path in STAGED_TABLES["result_files"] if path.suffix == ".csv" and path.stem != "runs"],
        tables_marker=STAGED_TABLES["marker"],
    output:
        **get_staged_outputs("report"),
    log:
        LOG_DIRECTORY / "render" / "report.log",
    params:
        stage=f"{STAGE_MODULE}:render_report",
        study_json=create_literal_param(files.serialize_study_spec("report")),
        cores=lambda wildcards, threads: threads,
    threads: min(workflow.resource_settings.cores or 1, 8)
    localrule: True
    resources:
        runtime=create_retry_resource(10),
        mem_mb=create_retry_resource(2000),
    conda:
        get_environment("results")
    script:
        "../scripts/run_stage.py"


if not study.answer:

    use rule render as aggregate with:
        input:
            **AGGREGATE_INPUTS,
        output:
            **STAGED_TABLES,
        log:
            LOG_DIRECTORY / "aggregate" / "tables.log",
        params:
            stage=f"{STAGE_MODULE}:aggregate_tables",
            study_json=create_literal_param(files.serialize_study_spec("tables")),
        threads: 1
        localrule: True  # `use rule` does not inherit this


# Snakemake deletes a job's outputs before it starts and after it fails, so this rule does not declare the results.
rule publish_results:
    input:
        **get_publish_inputs("report"),
    output:
        published_marker=get_published_marker("report"),
    log:
        LOG_DIRECTORY / "publish" / "report.log",
    params:
        stage="publish:publish_stages",
        result_names=files.list_result_names("report"),
    localrule: True
    resources:
        runtime=create_retry_resource(5),
        mem_mb=create_retry_resource(500),
    conda:
        get_environment("results")
    script:
        "../scripts/run_stage.py"


use rule publish_results as publish_tables with:
    input:
        **get_publish_inputs("tables"),
    output:
        published_marker=get_published_marker("tables"),
    log:
        LOG_DIRECTORY / "publish" / "tables.log",
    params:
        stage="publish:publish_stages",
        result_names=files.list_result_names("tables"),
    localrule: True  # `use rule` does not inherit this


# This makes the results available as targets and inputs. Snakemake keeps the existing outputs of a rule with no action.
rule declare_results:
    input:
        get_published_marker("report"),
    output:
        list_result_outputs("tables"),
        list_result_outputs("report"),
