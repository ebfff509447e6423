"""The shipped profiles, including the lines that users uncomment."""

import re

import yaml
from helpers.projects import REPOSITORY_ROOT


def test_profiles_name_only_existing_rules():
    sources = [REPOSITORY_ROOT / "Snakefile", *REPOSITORY_ROOT.glob("workflow/rules/*.smk")]
    rule_names = {name for path in sources for name in re.findall(r"(?m)^ *rule (\w+):", path.read_text("utf-8"))}
    named_rules = set()
    for path in [REPOSITORY_ROOT / "slurm" / "config.yaml", *REPOSITORY_ROOT.glob("profiles/*/config.yaml")]:
        profile = yaml.safe_load(re.sub(r"(?m)^# (?=  |\S+:$)", "", path.read_text("utf-8")))
        for key in ("set-resources", "set-threads", "groups"):
            named_rules.update(profile.get(key, {}))
    assert "train" in named_rules
    assert named_rules <= rule_names
