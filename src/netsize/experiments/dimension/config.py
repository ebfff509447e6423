"""The configuration of the dimension experiment. studies/dimension.yaml documents each key."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from netsize.experiments.config import ExperimentConfig
from netsize.utils.config_fields import Count, Positive, UniqueList

MAX_TRAINING_ROWS = 6400  # sampling a function takes time cubic in its number of points


class DimensionConfig(ExperimentConfig):
    job_per = ("inputs", "smoothness")
    TABLES = {
        "summary": "The fitted rates beside the minimax rate, and the checks of training.",
        "trials": "A row for each trial and size.",
    }
    FIGURES = {"dimension": "The rate at which the error falls, by the number of inputs."}
    inputs: Annotated[UniqueList[Annotated[Count, Field(le=32)]], AfterValidator(sorted)] = [1, 2, 3, 4, 6, 8]
    smoothness: UniqueList[Annotated[float, Field(ge=0.25, le=5)]] = [0.5, 1.5, 2.5]
    sizes: Annotated[UniqueList[Annotated[Count, Field(ge=16, le=MAX_TRAINING_ROWS)]], AfterValidator(sorted)] = [
        200,
        800,
        3200,
    ]
    noise: Positive = 0.3
    trials: Annotated[Count, Field(ge=2, le=100)] = 8
    width: Annotated[Count, Field(le=256)] = 32
    depth: Annotated[Count, Field(le=16)] = 3
    steps: Annotated[Count, Field(le=1_000_000)] = 12_000

    @model_validator(mode="after")
    def _check_size_count(self) -> Self:
        if len(self.sizes) < 2:
            raise ValueError("a rate needs at least two sizes. List another")
        return self


CONFIG_CLASS = DimensionConfig
