"""The configuration of the width threshold experiment. studies/width-threshold.yaml documents each key."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from netsize.data.config import DatasetConfig
from netsize.experiments.config import MAX_ROW_COUNT
from netsize.experiments.least_squares_config import MAX_DEPTH, LeastSquaresConfig, LmSteps
from netsize.utils.config_fields import Count, UniqueList


class WidthThresholdConfig(LeastSquaresConfig):
    job_per = ("inputs",)
    TABLES = {"summary": "Errors by width and depth.", "trials": "A row for each trial."}
    FIGURES = {"width-threshold": "The worst error by depth.", "width-threshold-rmse": "The RMSE by depth."}
    inputs: UniqueList[Annotated[Count, Field(le=6)]] = [1, 2, 3]
    depths: Annotated[UniqueList[Annotated[Count, Field(le=MAX_DEPTH)]], AfterValidator(sorted)] = [1, 2, 4, 8, 16]
    size: Annotated[Count, Field(ge=4, le=MAX_ROW_COUNT)] = 1000
    lm_steps: LmSteps = 20

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        self._check_memory(self.size, max(self.inputs))
        self._check_epochs(self.size)
        return self

    def get_trial_problem(self, trial: dict[str, Any]) -> tuple[DatasetConfig, int]:
        return DatasetConfig(name="bowl", function="bowl", inputs=trial["inputs"]), self.size


CONFIG_CLASS = WidthThresholdConfig
