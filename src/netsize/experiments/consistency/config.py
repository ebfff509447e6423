"""The configuration of the consistency experiment. studies/consistency.yaml documents each key."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from netsize.data.config import DatasetConfig
from netsize.experiments.config import Sizes, TestRowCount, TrialCount, check_limit
from netsize.experiments.least_squares_config import MAX_DEPTH, LeastSquaresConfig
from netsize.utils.config_fields import Positive


class ConsistencyConfig(LeastSquaresConfig):
    job_per = ("sizes",)
    TABLES = {"summary": "Excess risks.", "outliers": "What truncation saves.", "trials": "A row for each trial."}
    FIGURES = {"consistency": "Excess risk by sample size.", "consistency-outliers": "What truncation saves."}
    problems: Annotated[list[DatasetConfig], Field(min_length=1)] = [
        DatasetConfig(name="kink", function="kink", inputs=1, noise=[0.5])
    ]
    sizes: Sizes = [32, 128, 512, 2048, 8192, 32_768, 131_072]
    depth_power: Annotated[Positive, Field(lt=0.5)] = 0.15
    level_power: Annotated[Positive, Field(lt=0.5)] = 0.05
    level_factor: Annotated[Positive, Field(ge=1)] = 1.0
    theta: Positive = 0.2
    test_rows: TestRowCount = 100_000
    outlier_trials: TrialCount = 200

    def compute_depth(self, size: int) -> int:
        return math.ceil(round(size**self.depth_power, 9))  # rounding keeps 32**0.2 at exactly 2

    def compute_truncation_level(self, size: int) -> float:
        return self.level_factor * size**self.level_power

    @field_validator("problems")
    @classmethod
    def _check_problems(cls, problems: list[DatasetConfig]) -> list[DatasetConfig]:
        for problem in problems:
            if not problem.function or len(problem.noise) > 1 or problem.model_fields_set & {"sizes", "test_rows"}:
                raise ValueError(f"give {problem.name} a `function`, one level of noise, and no sizes or test_rows")
            if problem.task == "classification" or problem.classes or problem.has_several_targets:
                raise ValueError(f"the theorem is about one numeric target. Give {problem.name} one")
            if problem.loss:
                raise ValueError(f"the theorem is about least squares. Remove the loss of {problem.name}")
            check_limit(problem.inputs, 32, "inputs", f"Give {problem.name} fewer")
        if len({problem.name for problem in problems}) < len(problems):
            raise ValueError("two have the same name. Give each a unique name")
        return problems

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        from netsize.theory import lw_theta_range, lw_violations

        violations = lw_violations(self.depth_power, self.level_power, self.theta)
        if violations:
            theta_range = lw_theta_range(self.depth_power, self.level_power)
            hint = "Keep depth_power + 4 level_power below 0.5"
            if theta_range:
                hint = f"Choose theta between {theta_range[0]:g} and {theta_range[1]:g}"
            raise ValueError(f"the schedule is not admissible, since {violations[0]}. {hint}")
        check_limit(self.compute_depth(max(self.sizes)), MAX_DEPTH, "hidden layers", "Lower depth_power or sizes")
        self._check_memory(max(self.sizes), max(problem.inputs for problem in self.problems))
        self._check_epochs(min(self.sizes))
        return self

    def get_trial_problem(self, trial: dict[str, Any]) -> tuple[DatasetConfig, int]:
        problems_by_name = {problem.name: problem for problem in self.problems}
        return problems_by_name[trial["problem"]], int(trial["size"])


CONFIG_CLASS = ConsistencyConfig
