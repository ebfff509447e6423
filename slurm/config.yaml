# snakemake --profile slurm [--configfile STUDY]
executor: slurm
jobs: 200            # the most jobs in the queue at once
local-cores: 2       # for downloads and other small rules, which run on the login node
retries: 2           # time and memory double each time, and training goes on from its checkpoint
keep-going: true
latency-wait: 60     # seconds that a shared file system may take to show a file

# squeue works on every cluster, and with it netsize notices jobs that are preempted or that SLURM has forgotten.
# The default, sacct, needs accounting.
slurm-status-command: squeue
seconds-between-status-checks: 7
slurm-init-seconds-before-status-checks: 7

## For every rule, so name a partition without GPUs.
# default-resources:
#   slurm_partition: my_partition
#   slurm_account: my_account

## For `engine: gpu`. Only training needs a GPU.
# set-resources:
#   train:
#     slurm_partition: my_gpu_partition
#   measure:
#     slurm_partition: my_gpu_partition
