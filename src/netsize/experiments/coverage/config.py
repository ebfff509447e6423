"""The configuration of the coverage experiment. studies/coverage.yaml documents each key."""

import math
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from netsize.experiments.config import (
    MAX_ROW_COUNT,
    MAX_VALUE_COUNT,
    BayesError,
    ExperimentConfig,
    Margin,
    Probability,
    check_limit,
)
from netsize.utils.config_fields import ConfigSection, Count, UniqueList

Theorem = Literal["1", "2", "3", "exact_tail"]


class CoverageCase(ConfigSection):
    theorem: Theorem
    classifiers: Literal["grid", "independent", "network"] = "grid"
    epsilon: Annotated[Probability, Field(lt=0.5)] = 0.1
    bayes_error: BayesError = 0.0

    @field_validator("theorem", mode="before")
    @classmethod
    def _convert_to_string(cls, theorem: Any) -> str:
        return str(theorem)

    @model_validator(mode="after")
    def _check_theorem_applies(self) -> Self:
        if (self.theorem, self.classifiers) == ("exact_tail", "network"):
            raise ValueError("the exact tail holds only for a finite class. Write `theorem: 2`")
        if self.classifiers == "independent" and (self.theorem == "3" or self.bayes_error):
            raise ValueError("independent classifiers all err at epsilon. Use `grid` for Theorem 3 or a bayes_error")
        return self


class CoverageConfig(ExperimentConfig):
    job_per = ("cases",)
    TABLES = {"summary": "A verdict on each guarantee.", "curves": "Failures by sample size."}
    FIGURES = {"coverage": "How often each guarantee fails, by sample size."}
    cases: UniqueList[CoverageCase] = [CoverageCase(theorem=theorem) for theorem in get_args(Theorem)]
    functions: Annotated[Count, Field(ge=3, le=10_001)] = 101
    eta: Probability = 0.05
    r: Margin = 0.5
    trials: Annotated[Count, Field(ge=2, le=100_000)] = 2000

    def compute_guaranteed_size(self, case: CoverageCase) -> int:
        from netsize import theory

        question = theory.Question(epsilon=case.epsilon, eta=self.eta, r=self.r, p0=case.bayes_error)
        if case.classifiers == "network":
            guarantees = theory.threshold_guarantees(1, 1, question)
        else:
            guarantees = theory.finite_guarantees(math.log(self.functions), question)
        sizes = {}
        for guarantee in guarantees:
            theorem = guarantee.bound[-1] if guarantee.default else guarantee.method.replace(" ", "_")
            sizes[theorem] = guarantee.samples
        return int(sizes[case.theorem] or 0)

    @model_validator(mode="after")
    def _check_simulation_cost(self) -> Self:
        if self.functions % 2 == 0:
            raise ValueError("functions must be odd, so that the grid of cuts contains the Bayes rule. Add 1")
        for case in self.cases:
            threshold_count = self.compute_guaranteed_size(case) if case.classifiers == "network" else self.functions
            check_limit(threshold_count, MAX_ROW_COUNT, "sorted samples", "Raise the network's epsilon")
            check_limit(
                threshold_count * self.trials,
                MAX_VALUE_COUNT,
                "error counts at one size",
                "Lower trials, or raise epsilon",
            )
        return self


CONFIG_CLASS = CoverageConfig
