"""The configuration of the gap experiment. studies/gap.yaml documents each key."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from netsize.experiments.config import (
    MAX_VALUE_COUNT,
    BayesError,
    ExperimentConfig,
    Margin,
    Probability,
    Sizes,
    TestRowCount,
    TrialCount,
    check_limit,
)
from netsize.utils.config_fields import Count, UniqueList


class GapConfig(ExperimentConfig):
    job_per = ("inputs", "bayes_errors")
    TABLES = {
        "summary": "The samples that each problem needed.",
        "bounds": "The samples that each bound asks for.",
        "curves": "Successes by sample size.",
        "trials": "A row for each trial.",
    }
    FIGURES = {"gap": "The samples needed, beside the bounds.", "gap-successes": "Successes by sample size."}
    inputs: UniqueList[Annotated[Count, Field(ge=2, le=64)]] = [2, 4, 8]
    hidden: UniqueList[Annotated[Count, Field(le=32)]] = [1, 3, 6]
    bayes_errors: UniqueList[BayesError] = [0.0]
    epsilon: Annotated[Probability, Field(lt=0.5)] = 0.1
    eta: Probability = 0.1
    r: Margin = 0.5
    sizes: Sizes = [round(25 * 2 ** (step / 2)) for step in range(-4, 15)]
    trials: TrialCount = 60
    restarts: Annotated[Count, Field(le=64)] = 5
    steps: Annotated[Count, Field(le=10_000)] = 500
    test_rows: TestRowCount = 20_000

    @model_validator(mode="after")
    def _check_memory(self) -> Self:
        values_per_row = self.trials * (max(self.inputs) + 2) + 4 * self.restarts * max(self.hidden)
        check_limit(
            max(self.sizes) * values_per_row, MAX_VALUE_COUNT, "numbers in memory", "Lower sizes, trials or inputs"
        )
        return self


CONFIG_CLASS = GapConfig
