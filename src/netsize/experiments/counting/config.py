"""The configuration of the counting experiment. studies/counting.yaml documents each key."""

import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from netsize.experiments.config import ExperimentConfig, check_limit
from netsize.utils.config_fields import Count, UniqueList

MAX_NETWORK_COUNT = 5 * 10**9
THRESHOLD_FUNCTION_COUNTS = {1: 4, 2: 14, 3: 104, 4: 1882}  # by input bits; used only to estimate the cost


class CountingConfig(ExperimentConfig):
    job_per = ("inputs", "layouts")
    TABLES = {"units": "One unit's labellings.", "networks": "A network's labellings."}
    FIGURES = {
        "counting-units": "One unit's labellings beside Cover's count.",
        "counting-networks": "A network's labellings beside two bounds.",
    }
    points: Annotated[UniqueList[Annotated[Count, Field(le=20)]], AfterValidator(sorted)] = list(range(1, 13))
    inputs: UniqueList[Annotated[Count, Field(le=4)]] = [1, 2, 3]
    hidden: UniqueList[Annotated[Count, Field(le=max(THRESHOLD_FUNCTION_COUNTS))]] = [1, 2, 3]
    layouts: UniqueList[Literal["curve", "random"]] = ["curve", "random"]

    @model_validator(mode="after")
    def _check_enumeration_cost(self) -> Self:
        from netsize.theory import phi  # a grid study never imports mpmath

        dichotomy_count = phi(max(self.points) - 1, max(self.inputs))
        unit_count = max(self.hidden)
        network_count = math.comb(dichotomy_count + unit_count - 1, unit_count) * THRESHOLD_FUNCTION_COUNTS[unit_count]
        check_limit(network_count, MAX_NETWORK_COUNT, "networks tried", "Lower points, inputs or hidden")
        return self


CONFIG_CLASS = CountingConfig
