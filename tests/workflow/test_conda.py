"""Under `--sdm conda` a job has only netsize and its environment's libraries."""

import re
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions

import pytest
from helpers.projects import REPOSITORY_ROOT, write_csv

HOST_LIBRARIES = "host/lib/python3.99/site-packages"
# A sitecustomize module. It records each import that netsize makes in a job, with the job's rule.
RECORD_IMPORTS = """
import builtins, os, sys

def record_import(name, globals=None, *arguments, original_import=builtins.__import__, **options):
    if str((globals or {}).get("__name__")).startswith("netsize") and ".snakemake" in sys.argv[0]:
        with open(os.environ["IMPORTS"], "a") as file:
            print(sys.modules["__main__"].snakemake.rule, name.split(".")[0], file=file)
    return original_import(name, globals, *arguments, **options)

builtins.__import__ = record_import
"""


def read_rule_environments():
    """Return the name of each rule's default conda environment."""
    source = "".join(path.read_text() for path in REPOSITORY_ROOT.glob("workflow/rules/*.smk"))
    pattern = r'^rule (\w+):(?:(?!^rule ).)*?conda:\s+\w+\("(\w+)"\)'
    environments = dict(re.findall(pattern, source, re.DOTALL | re.MULTILINE))
    for base_rule, rule in re.findall(r"use rule (\w+) as (\w+)", source):
        environments[rule] = environments[base_rule]
    return environments


@pytest.mark.parametrize("package_parent", ["src", HOST_LIBRARIES], ids=["checkout", "installed"])
def test_job_imports_netsize_but_no_other_host_library(tmp_path, package_parent):
    script_directory = tmp_path / "workflow" / "scripts"
    library_directory = tmp_path / HOST_LIBRARIES
    shutil.copytree(REPOSITORY_ROOT / "workflow" / "scripts", script_directory)
    shutil.copytree(REPOSITORY_ROOT / "src" / "netsize", tmp_path / package_parent / "netsize")
    library_directory.mkdir(parents=True, exist_ok=True)
    for module_file in (library_directory / "torch.py", library_directory.parent / "os.py", tmp_path / "mine.py"):
        module_file.touch()
    host_path = list(map(str, [library_directory, tmp_path, library_directory.parent, script_directory]))
    program = f"import sys; sys.path += {host_path}; import checkout, mine, netsize.exceptions, decimal, torch"
    process = subprocess.run([sys.executable, "-I", "-S", "-c", program], capture_output=True, text=True)
    assert process.stderr.endswith("No module named 'torch'\n")


@pytest.mark.slow
def test_environments_list_all_libraries_that_their_jobs_import(project):
    write_csv("mine.csv")
    project.write_study(datasets=[{"name": "mine", "path": "mine.csv", "target": "y"}], sizes=[30, "all"], answer={})
    (project.directory / "sitecustomize.py").write_text(RECORD_IMPORTS)
    imports_file = project.directory / "imports.txt"
    variables = {"PYTHONPATH": str(project.directory), "IMPORTS": str(imports_file)}
    project.run_snakemake(env=variables)
    project.write_study(name="grid")
    project.run_snakemake("--", "tables", env=variables)

    imports = {tuple(line.split()) for line in imports_file.read_text().splitlines()}
    assert {("train", "llvmlite"), ("answer", "sklearn"), ("render", "jinja2")} <= imports
    environments = read_rule_environments()
    distributions = packages_distributions()
    for rule, module in imports:
        if module not in {"netsize", *sys.stdlib_module_names}:
            environment_text = (REPOSITORY_ROOT / "envs" / f"{environments[rule]}.yaml").read_text()
            package = distributions[module][0].lower().replace("_", "-")
            assert f"- {package}" in environment_text, f"{rule} imports {module}"
