"""The base class and field types of experiment configurations."""

from itertools import product
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field

from netsize.utils.config_fields import ConfigSection, Count, Positive, UniqueList

MAX_VALUE_COUNT = 5 * 10**8  # held in memory by one job
MAX_ROW_COUNT = 10**6
SEED_STRIDE = 1024  # exceeds any trial count and any restart count

TrialCount = Annotated[Count, Field(ge=2, le=1000)]
Sizes = Annotated[UniqueList[Annotated[Count, Field(ge=4, le=MAX_ROW_COUNT)]], AfterValidator(sorted)]
TestRowCount = Annotated[Count, Field(ge=100, le=MAX_ROW_COUNT)]
Probability = Annotated[float, Field(ge=0.001, lt=1)]
BayesError = Annotated[float, Field(ge=0, lt=0.5)]
Margin = Annotated[Positive, Field(ge=0.05, le=1)]


def check_limit(amount: float, limit: int, unit: str, hint: str) -> None:
    """Raise ValueError, with `hint` as the fix, if `amount` exceeds `limit`."""
    if amount > limit:
        raise ValueError(f"this needs {amount:,.0f} {unit}, and the limit is {limit:,}. {hint}")


def list_trial_seeds(seed: int, trial_count: int) -> list[int]:
    """Return a seed for each trial. Different values of `seed` share none, and a larger count extends the list."""
    return [seed * SEED_STRIDE + trial_index for trial_index in range(trial_count)]


class ExperimentConfig(ConfigSection):
    job_per: ClassVar[tuple[str, ...]]  # the list-valued keys of which each job takes one item
    TABLES: ClassVar[dict[str, str]]  # captions by name
    FIGURES: ClassVar[dict[str, str]]  # captions by name
    seed: Annotated[int, Field(ge=0, lt=2**20)] = 0

    def split_into_jobs(self) -> list[Self]:
        """Return a configuration for each job. No result depends on this partition."""
        jobs = []
        for items in product(*(getattr(self, key) for key in self.job_per)):
            overrides = {key: [item] for key, item in zip(self.job_per, items, strict=True)}
            jobs.append(self.model_copy(update=overrides))
        return jobs
