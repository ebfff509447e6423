"""The files that a study needs, the stages that build them, and the two ways to run those stages.

Snakemake sees neither edits to an imported package nor, once .snakemake/ is gone, changed settings. So `study_files`
names each intermediate file by a hash of all that determines it.

Snakemake also deletes a job's outputs before it starts and after it fails. So results are built under work/staged/, and
get their plain names in two steps. The rule `publish_results` commits them in one transaction (`publishing`), and its
only declared output is a hash-named marker. The rule `declare_results` has the plain names as outputs, for targets and
`snakemake --report`. It has no action, so Snakemake does not delete them. If a marker or a result is missing, the
Snakefile touches a stamp file among the publishing rule's inputs, so that it runs again.

A search leaves Snakemake nothing to schedule, so `in_process` calls its stages directly.
"""
