"""The configuration of the least width experiment. studies/least-width.yaml documents each key."""

from typing import Annotated

from pydantic import AfterValidator, Field

from netsize.experiments.config import ExperimentConfig
from netsize.experiments.least_squares_config import LEAST_SQUARES_TRAINING, LeastSquaresConfig, LmSteps
from netsize.nn.training_config import ActivationName, TrainingConfig
from netsize.utils.config_fields import Count, UniqueList


class LeastWidthConfig(ExperimentConfig):
    job_per = ("activations", "skips")
    TABLES = {
        "summary": "The least width that worked, beside the known thresholds.",
        "widths": "Errors by width.",
        "trials": "A row for each trial.",
    }
    FIGURES = {"least-width": "The least width that worked, beside the known thresholds."}
    inputs: Annotated[Count, Field(le=4)] = 2
    outputs: Annotated[UniqueList[Annotated[Count, Field(le=8)]], AfterValidator(sorted)] = [1, 2, 3]
    widths: Annotated[UniqueList[Annotated[Count, Field(le=12)]], AfterValidator(sorted)] = [1, 2, 3, 4, 5]
    activations: UniqueList[ActivationName] = ["relu", "leaky_relu", "tanh", "silu"]
    skips: UniqueList[bool] = [False, True]
    depth: Annotated[Count, Field(le=32)] = 8
    size: Annotated[Count, Field(ge=4, le=100_000)] = 1000
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 0.1
    trials: Annotated[Count, Field(ge=2, le=100)] = 3
    restarts: Annotated[Count, Field(le=64)] = 5
    steps: Annotated[Count, Field(le=100_000)] = 10_000
    lm_steps: LmSteps = 60

    def build_least_squares_config(self, activation: str, skip: bool) -> LeastSquaresConfig:
        """Return the fit for one kind of net. It has an output bias, which the known thresholds assume."""
        overrides = {"activation": activation, "skip": skip, "steps": self.steps, "output_bias": True}
        training = TrainingConfig.model_validate(LEAST_SQUARES_TRAINING | overrides)
        initializer = "recipe" if skip else "near_identity"  # a skip connection is already near the identity
        config = LeastSquaresConfig(seed=self.seed, trials=self.trials, restarts=self.restarts, lm_steps=self.lm_steps)
        return config.model_copy(update={"training": training, "start": initializer})


CONFIG_CLASS = LeastWidthConfig
