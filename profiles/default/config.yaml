# Snakemake applies these to every run of this workflow.

# Each study holds an operating-system lock of its own, which a crash cannot leave behind.
nolock: true
# Outputs of killed jobs are rebuilt, from the store as far as it reaches.
rerun-incomplete: true
# The default scheduler starts only a few jobs a second when there are thousands.
scheduler: greedy
# All but source-cache, which Snakemake then keeps in a temporary folder: the home folder may be read-only.
shared-fs-usage: [persistence, input-output, software-deployment, software-deployment-cache, sources, storage-local-copies]
