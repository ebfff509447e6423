"""Evaluate every bound that applies to a class of classifiers, for comparison."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

from netsize.exceptions import UserError
from netsize.theory import capacity, exact_tail, finite, infinite
from netsize.theory.arithmetic import LimitError, Number, Real
from netsize.theory.counting import LogGrowth, network_growth
from netsize.theory.validation import check_probability

Status: TypeAlias = Literal["proven", "unchecked", "printed"]
SizeSolver: TypeAlias = Callable[..., int]
AccuracySolver: TypeAlias = Callable[..., Real]

THEOREM_1 = "Theorem 1"
THEOREM_2 = "Theorem 2"
THEOREM_3 = "Theorem 3"
BAUM_HAUSSLER = "Baum-Haussler"


@dataclass(frozen=True, kw_only=True)
class Question:
    """Give `epsilon` to ask for a sample size, or `samples` to ask for an accuracy."""

    epsilon: float | None = None
    samples: int | None = None
    eta: float
    r: float
    p0: float

    def __post_init__(self) -> None:
        if (self.epsilon is None) == (self.samples is None):
            raise UserError("Give either epsilon or samples: the bounds supply the other.")


@dataclass(frozen=True)
class Guarantee:
    bound: str
    method: str
    status: Status
    default: bool = False
    samples: int | None = None
    epsilon: Real | None = None
    vacuous: bool = False
    no_answer: str | None = None  # the reason why the requested value is missing


def finite_guarantees(log_N: Number, question: Question) -> list[Guarantee]:
    """Return the bounds for a class of exp(log_N) classifiers that is fixed in advance."""
    solvers: list[tuple[Guarantee, SizeSolver, AccuracySolver]] = [
        (Guarantee(THEOREM_1, "union bound", "proven", default=True), finite.thm1_m, finite.thm1_eps),
        (Guarantee(THEOREM_2, "union bound", "proven", default=True), finite.thm2_m, finite.thm2_eps),
        (Guarantee(THEOREM_2, "exact tail", "proven"), exact_tail.thm2_m_binomial, exact_tail.thm2_eps_binomial),
        (Guarantee(THEOREM_3, "union bound", "proven", default=True), finite.thm3_m, finite.thm3_eps),
    ]
    return [
        _solve_guarantee(guarantee, question, partial(solve_size, log_N), partial(solve_accuracy, log_N))
        for guarantee, solve_size, solve_accuracy in solvers
    ]


def threshold_guarantees(n: int, h: int, question: Question) -> list[Guarantee]:
    """Return the bounds for a threshold network with n inputs and h hidden units."""
    W, U = capacity.bh_size(n, h)
    lemma1 = network_growth(n, h, "lemma1")
    guarantees = [
        *_evaluate_theorems(network_growth(n, h), "tight count", "proven", question, default=True),
        *_evaluate_theorems(lemma1, "Lemma 1", "proven", question),
        *_evaluate_theorems(lemma1, "Lemma 1", "printed", question),
        *_evaluate_theorems(capacity.bh_growth(W, U), "weight count", "unchecked", question),
        *_evaluate_theorems(
            capacity.vc_growth(math.floor(capacity.bh_vc(W, U))), "VC dimension", "unchecked", question
        ),
    ]
    return [*sorted(guarantees, key=lambda guarantee: guarantee.bound), _evaluate_baum_haussler(W, U, question)]


def relu_guarantees(d: int, width: int, L: int, question: Question) -> list[Guarantee]:
    """Return the bounds for the sign of a ReLU net with d inputs and L hidden layers."""
    growth = capacity.relu_growth(d, width, L)
    return list(_evaluate_theorems(growth, "VC dimension", "unchecked", question, default=True))


def relu_gap_m(d: int, width: int, L: int, classes: int, eps: float, eta: float) -> int:
    """Return Theorem 1's sample size at which every such net's training error rate is within eps of its true one."""
    return infinite.thm1_m_growth(capacity.relu_growth(d, width, L, classes), eps, eta)


def _evaluate_theorems(
    growth: LogGrowth, method: str, status: Status, question: Question, default: bool = False
) -> Iterator[Guarantee]:
    form = "printed" if status == "printed" else "valid"
    solvers: dict[str, tuple[SizeSolver, AccuracySolver]] = {
        THEOREM_1: (infinite.thm1_m_growth, infinite.thm1_eps_growth),
        THEOREM_2: (infinite.thm2_m_growth, infinite.thm2_eps_growth),
        THEOREM_3: (infinite.thm3_m_growth, infinite.thm3_eps_growth),
    }
    for bound, (solve_size, solve_accuracy) in solvers.items():
        guarantee = Guarantee(bound, method, status, default)
        yield _solve_guarantee(
            guarantee, question, partial(solve_size, growth, form=form), partial(solve_accuracy, growth, form=form)
        )


def _evaluate_baum_haussler(W: int, U: int, question: Question) -> Guarantee:
    guarantee = Guarantee(
        BAUM_HAUSSLER, "weight count", "unchecked", samples=question.samples, epsilon=question.epsilon
    )
    failure_probability = math.exp(capacity.bh_log_failure(W))
    if failure_probability > check_probability("eta", question.eta):
        return replace(
            guarantee,
            no_answer=f"On a net this small it may fail with probability {failure_probability:.2g}, above eta.",
        )
    if question.epsilon is not None and question.epsilon > capacity.BH_MAX_EPS:
        return replace(guarantee, no_answer=f"It needs an epsilon of at most {capacity.BH_MAX_EPS}.")
    return _solve_guarantee(guarantee, question, partial(capacity.bh_m, W, U), partial(capacity.bh_eps, W, U))


def _solve_guarantee(
    guarantee: Guarantee, question: Question, solve_size: SizeSolver, solve_accuracy: AccuracySolver
) -> Guarantee:
    """Return `guarantee` with the sample size or the accuracy that `question` asks for."""
    eta = question.eta
    samples = question.samples
    epsilon: Real | None = question.epsilon
    arguments = {THEOREM_1: [eta], THEOREM_2: [eta, question.r], THEOREM_3: [eta, question.p0]}.get(guarantee.bound, [])
    try:
        if epsilon is None:
            epsilon = solve_accuracy(samples, *arguments)
        else:
            samples = solve_size(epsilon, *arguments)
    except LimitError as error:
        return replace(guarantee, samples=samples, epsilon=epsilon, no_answer=str(error))
    vacuous = finite.is_vacuous(epsilon, question.p0 if guarantee.bound == THEOREM_3 else 0)
    return replace(guarantee, samples=samples, epsilon=epsilon, vacuous=vacuous)
