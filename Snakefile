"""netsize: train a grid of small nets and report on it. README.md says how to run it."""

import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# A checkout runs its own copy of the package, whether or not that is installed.
NETSIZE_HOME = Path(str(workflow.current_basedir)).absolute()
sys.path.insert(0, str(NETSIZE_HOME / "src"))

from netsize.utils.gc_settings import configure_gc

configure_gc()

from netsize.config.loading import read_yaml
from netsize.workflow.session import exit_on_user_error

# The Snakefile that `netsize init` writes sets NETSIZE_PROJECT_DIRECTORY, includes this file, and defines the rule
# `all` from NETSIZE_RESULTS. Those two names and `study` are all that it may rely on across versions.
IS_PROJECT = "NETSIZE_PROJECT_DIRECTORY" in globals()
PROJECT_DIRECTORY = Path(str(NETSIZE_PROJECT_DIRECTORY)).absolute() if IS_PROJECT else NETSIZE_HOME
DEFAULT_STUDY_FILE = PROJECT_DIRECTORY / "config.yaml"
IS_MODULE = not workflow.modifier.is_main_snakefile()
STUDY_FILES = [] if IS_MODULE else list(map(Path, workflow.overwrite_configfiles or workflow.configfiles))

# Snakemake's own parser is less strict: it accepts a duplicate key, and drops its first value.
if workflow.is_main_process:
    with exit_on_user_error():
        for study_file in STUDY_FILES or [DEFAULT_STUDY_FILE]:
            read_yaml(study_file)

# A study file is not merged with the default study. Nor is a module's `config`, for which Snakemake skips this.
if not STUDY_FILES:

    configfile: DEFAULT_STUDY_FILE


# `results: .` means the study file's directory, whose name then never appears in a rule's patterns.
if config.get("results") == "." and STUDY_FILES:

    workdir: STUDY_FILES[-1].parent


include: "workflow/rules/common.smk"


if study.experiments:

    include: "workflow/rules/experiments.smk"

elif study.answer:

    include: "workflow/rules/data.smk"
    include: "workflow/rules/answer.smk"

else:

    include: "workflow/rules/data.smk"
    include: "workflow/rules/grid.smk"


include: "workflow/rules/results.smk"


NETSIZE_RESULTS = remove_prefixes([*files.list_result_files("report"), *files.list_result_files("tables")])

if not IS_PROJECT:

    rule all:
        default_target: not IS_MODULE
        input:
            NETSIZE_RESULTS,


rule tables:
    input:
        get_published_marker("tables"),


onstart:
    session.handle_start()


onsuccess:
    session.handle_success()


onerror:
    session.handle_error()
