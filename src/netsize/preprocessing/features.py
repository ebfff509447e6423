"""A feature as a sequence of steps, and the vectorized evaluation of many features."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from netsize.preprocessing.array_ops import NUMPY_OPS, Array, ArrayOps
from netsize.preprocessing.steps import CategoryEncode, MissingIndicator, Scale, Step

StepType = TypeVar("StepType", bound=Step)


class Feature(NamedTuple):
    """One network input, computed from one raw column."""

    encoded_index: int  # among all features that the columns yield, before feature selection
    column_index: int
    encoding_steps: tuple[Step, ...]  # in float64
    scaling: Scale
    final_steps: tuple[Step, ...] = ()  # in float32

    @property
    def steps(self) -> tuple[Step, ...]:
        return (*self.encoding_steps, self.scaling, *self.final_steps)

    @property
    def is_discrete(self) -> bool:
        return isinstance(self.encoding_steps[-1], CategoryEncode | MissingIndicator)

    def fold_constants(self) -> tuple[Step, ...]:
        """Return steps with the same result as `steps`. A discrete feature's steps become one lookup."""
        if self.is_discrete:
            index_steps = [step for step in self.encoding_steps if not isinstance(step, CategoryEncode)]
            return (*index_steps, CategoryEncode(self.compute_final_table()))
        return self.steps

    def compute_final_table(self) -> np.ndarray:
        """Return the float32 value of a discrete feature for each entry of its table, or for [present, missing]."""
        lookup = self.get_step(CategoryEncode)
        return apply_steps((self.scaling, *self.final_steps), lookup.table if lookup else np.array([0.0, 1.0]))

    def get_step(self, step_type: type[StepType]) -> StepType | None:
        """Return the first step of `step_type`, or None."""
        return next((step for step in self.steps if isinstance(step, step_type)), None)


class _StepGroup(NamedTuple):
    output_indices: list[int]
    input_indices: list[int]
    stacked_steps: list[Step]


class VectorizedSteps:
    """One sequence of steps per output column. Sequences with the same step types run as one group."""

    def __init__(self, step_sequences: Sequence[Sequence[Step]], input_indices: Sequence[int] | None = None) -> None:
        """`input_indices[i]` is the column that sequence i reads. By default that is column i."""
        indices_by_types = defaultdict(list)
        for index, steps in enumerate(step_sequences):
            indices_by_types[tuple(map(type, steps))].append(index)
        self._reads_whole_input = input_indices is None and len(indices_by_types) == 1
        self._groups = []
        for output_indices in indices_by_types.values():
            sequences = [step_sequences[index] for index in output_indices]
            stacked_steps = [steps[0].stack(steps) for steps in zip(*sequences, strict=True)]
            sources = output_indices if input_indices is None else [input_indices[index] for index in output_indices]
            self._groups.append(_StepGroup(output_indices, sources, stacked_steps))

    @property
    def grouped_order(self) -> list[int]:
        """The indices of the sequences, group by group."""
        return [index for group in self._groups for index in group.output_indices]

    def transform(self, values: Array, ops: ArrayOps = NUMPY_OPS) -> Array:
        """Return [row, sequence] for values[row, column]."""
        parts = []
        for group in self._groups:
            part = values if self._reads_whole_input else ops.select_columns(values, group.input_indices)
            for step in group.stacked_steps:
                part = step.transform(part, ops)
            parts.append(part)
        return ops.merge_columns(parts, [group.output_indices for group in self._groups])

    def compute_derivatives(self, values: np.ndarray) -> np.ndarray:
        """Return [row, sequence]: the derivative of each output with respect to the column that it reads."""
        parts = []
        for group in self._groups:
            step_inputs = values[:, group.input_indices]
            derivatives = np.ones_like(step_inputs)
            for step in group.stacked_steps:
                derivatives *= step.compute_derivative(step_inputs)
                step_inputs = step.transform(step_inputs, NUMPY_OPS).astype(np.float64, copy=False)
            parts.append(derivatives)
        return NUMPY_OPS.merge_columns(parts, [group.output_indices for group in self._groups])


def apply_steps(steps: Sequence[Step], values: np.ndarray) -> np.ndarray:
    """Apply `steps` in order to the values[row] of one feature."""
    return VectorizedSteps([steps]).transform(values[:, None])[:, 0]
