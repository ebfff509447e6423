"""Lookup of experiments by name. Each is a subpackage with the modules `config`, `computation` and `report`."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from netsize.config.schema import Study
from netsize.exceptions import UserError
from netsize.experiments.config import ExperimentConfig
from netsize.utils.config_fields import suggest_alternative
from netsize.utils.validation import translate_validation_errors

EXPERIMENT_NAMES = sorted(path.parent.name for path in Path(__file__).parent.glob("*/computation.py"))
ALLOWED_STUDY_KEYS = {"name", "experiments", "results", "confidence", "figures", "engine"}


def import_computation(name: str) -> ModuleType:
    """Import the module with the experiment's `run_job` and `summarize_trials`."""
    return import_module(f"netsize.experiments.{name}.computation")


def import_report(name: str) -> ModuleType:
    """Import the module with the experiment's `build_summary`, `build_sections` and `describe_method`."""
    return import_module(f"netsize.experiments.{name}.report")


def parse_experiment_config(name: str, raw_config: object) -> ExperimentConfig:
    """Validate `raw_config` for the experiment `name`. None selects the defaults."""
    if name not in EXPERIMENT_NAMES:
        raise UserError(f"experiments: unknown key {name!r}. {suggest_alternative(name, EXPERIMENT_NAMES)}")
    config_class = import_module(f"netsize.experiments.{name}.config").CONFIG_CLASS
    with translate_validation_errors("experiments", name):
        return config_class.model_validate({} if raw_config is None else raw_config)


def parse_experiment_configs(study: Study) -> dict[str, ExperimentConfig]:
    """Return the study's experiments, sorted by name. A study of datasets has none."""
    if study.experiments is None:
        return {}
    if not study.experiments:
        raise UserError(f"experiments: name at least one of {', '.join(EXPERIMENT_NAMES)}.")
    unused_keys = study.model_fields_set - ALLOWED_STUDY_KEYS
    if unused_keys:
        raise UserError(
            f"{min(unused_keys)}: this key applies only to `datasets`. Remove it; each experiment has its own settings."
        )
    return {name: parse_experiment_config(name, raw_config) for name, raw_config in sorted(study.experiments.items())}
