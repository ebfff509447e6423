"""How wide, how deep, and how many samples does a small neural network need?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netsize.api import run, run_study
    from netsize.estimators import NetsizeClassifier, NetsizeRegressor, load_estimator
    from netsize.exceptions import UserError
    from netsize.model import Model
    from netsize.monitoring import Evaluation, evaluate
    from netsize.results import Result, load
    from netsize.workflow.launch import snakefile

__version__ = "0.3.0"
__all__ = [
    "Evaluation",
    "Model",
    "NetsizeClassifier",
    "NetsizeRegressor",
    "Result",
    "UserError",
    "evaluate",
    "load",
    "load_estimator",
    "run",
    "run_study",
    "snakefile",
]
_DEFINING_MODULES = {
    "Evaluation": "monitoring",
    "Model": "model",
    "NetsizeClassifier": "estimators",
    "NetsizeRegressor": "estimators",
    "Result": "results",
    "UserError": "exceptions",
    "evaluate": "monitoring",
    "load": "results",
    "load_estimator": "estimators",
    "run": "api",
    "run_study": "api",
    "snakefile": "workflow.launch",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, since every job and command imports this package."""
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'netsize' has no attribute {name!r}")
    return getattr(import_module(f"netsize.{_DEFINING_MODULES[name]}"), name)
