"""A netsize project. The rules come from the installed package. Append your own rules to this file."""

import netsize

# The directory of config.yaml and envs/.
NETSIZE_PROJECT_DIRECTORY = workflow.current_basedir


include: netsize.snakefile()


rule all:
    default_target: True
    input:
        NETSIZE_RESULTS,
