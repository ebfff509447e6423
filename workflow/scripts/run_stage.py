import checkout

from netsize.workflow.stages import run_stage

run_stage(
    params=dict(snakemake.params.items()),
    inputs=dict(snakemake.input.items()),
    outputs=dict(snakemake.output.items()),
    log_file=snakemake.log[0],
)
