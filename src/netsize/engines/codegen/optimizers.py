"""The optimizers' updates, which a kernel applies to each gradient vector while it is still in a register."""

from collections.abc import Callable
from typing import NamedTuple, Self

from netsize.engines.codegen.ir_builder import FLOAT, Pointer, Value
from netsize.engines.schedule import ADAM_BETAS, ADAM_EPSILON
from netsize.nn.training_config import TrainingConfig

# The indices of a step's hyperparameters in memory. They are loaded at each use, to save registers.
HYPERPARAMETERS = range(5)
NEGATIVE_LEARNING_RATE, WEIGHT_DECAY, MOMENTUM, MEAN_CORRECTION, RMS_CORRECTION = HYPERPARAMETERS
HyperparameterLoader = Callable[[int], Value]
HyperparameterSetter = Callable[[int, Value], None]


class OptimizerEmitter(NamedTuple):
    name: str
    moment_count: int

    @classmethod
    def from_config(cls, config: TrainingConfig) -> Self:
        return cls(config.optimizer, 2 if config.optimizer == "adamw" else int(config.momentum > 0))

    @property
    def has_bias_correction(self) -> bool:
        return self.name == "adamw"

    def update_bias_corrections(self, beta_powers: list[Pointer], set_hyperparameter: HyperparameterSetter) -> None:
        """Advance the variables `beta_powers` by one step, and set Adam's bias corrections from them."""
        if self.has_bias_correction:
            for power, beta in zip(beta_powers, ADAM_BETAS, strict=True):
                power.store(power.load() * beta)
            set_hyperparameter(MEAN_CORRECTION, (1.0 / (1.0 - beta_powers[0].load())).cast(FLOAT))
            set_hyperparameter(RMS_CORRECTION, (1.0 / (1.0 - beta_powers[1].load()).sqrt()).cast(FLOAT))

    def update_parameter(
        self,
        parameter: Pointer,
        gradient: Value,
        moments: list[Pointer],
        load_hyperparameter: HyperparameterLoader,
        has_decay: bool | Value,
    ) -> None:
        """Apply one step in place. `has_decay` is a Value if weights and biases can be told apart only at run time."""
        weight = parameter.load(gradient.type.count)
        parameter.store(_UPDATE_RULES[self.name](weight, gradient, moments, load_hyperparameter, has_decay))


def _apply_sgd(
    weight: Value, gradient: Value, moments: list[Pointer], load: HyperparameterLoader, has_decay: bool | Value
) -> Value:
    if isinstance(has_decay, Value):
        gradient = has_decay.select(weight.fma(load(WEIGHT_DECAY), gradient), gradient)
    elif has_decay:
        gradient = weight.fma(load(WEIGHT_DECAY), gradient)
    for velocity in moments:  # empty without momentum
        gradient = velocity.load(weight.type.count).fma(load(MOMENTUM), gradient)
        velocity.store(gradient)
    return gradient.fma(load(NEGATIVE_LEARNING_RATE), weight)


def _apply_adamw(
    weight: Value, gradient: Value, moments: list[Pointer], load: HyperparameterLoader, has_decay: bool | Value
) -> Value:
    averages = []
    for moment, beta, observation in zip(moments, ADAM_BETAS, (gradient, gradient * gradient), strict=True):
        average = moment.load(weight.type.count).fma(beta, observation * (1 - beta))
        moment.store(average)
        averages.append(average)
    mean, mean_square = averages
    direction = mean * load(MEAN_CORRECTION) / (mean_square.sqrt() * load(RMS_CORRECTION) + ADAM_EPSILON)
    return _apply_sgd(weight, direction, [], load, has_decay)


_UPDATE_RULES = {"sgd": _apply_sgd, "adamw": _apply_adamw}
