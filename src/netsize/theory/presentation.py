"""Format a list of guarantees as JSON or for a terminal."""

import math
from dataclasses import asdict
from decimal import MAX_EMAX, MIN_EMIN, ROUND_CEILING, Context, Decimal
from itertools import groupby

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from netsize.theory.arithmetic import Real, to_precise, to_real
from netsize.theory.guarantees import BAUM_HAUSSLER, THEOREM_1, THEOREM_2, THEOREM_3, Guarantee, Question

_STATUS_LABELS = {"proven": "proven", "unchecked": "formula unchecked", "printed": "as printed, not a proven guarantee"}
_ASSUMPTIONS = (
    "All bounds assume two classes, and samples drawn independently from the distribution that the classifier will "
    "meet. They cover the worst such distribution, so real problems often need far fewer samples."
)
_METHOD_DESCRIPTIONS = {
    "exact tail": "Uses the binomial distribution itself, not a bound on it.",
    "tight count": "Counts the network's labellings unit by unit.",
    "Lemma 1": "Zhang's looser count. As printed, Zhang treats the network as a class fixed in advance; it is not.",
    "weight count": "Baum and Haussler's count, from the numbers of weights and units.",
    "VC dimension": "Sauer's count, from a published bound on the VC dimension.",
}
_MAX_EXACT_INTEGER = 10**15  # the resolution of the searches, and the limit of many JSON readers
_ROUND_UP = Context(prec=4, rounding=ROUND_CEILING, Emax=MAX_EMAX, Emin=MIN_EMIN)  # rounding down would overstate


def build_json_record(class_description: str, question: Question, guarantees: list[Guarantee]) -> dict[str, object]:
    """Return the guarantees as JSON values. A number beyond the range of a float becomes a decimal string."""
    bounds = [
        _to_json_fields(guarantee) | {"claim": _describe_claim(guarantee.bound, question)} for guarantee in guarantees
    ]
    return {
        "class": class_description,
        "question": _to_json_fields(question),
        "assumes": _ASSUMPTIONS,
        "bounds": bounds,
    }


def build_terminal_report(class_description: str, question: Question, guarantees: list[Guarantee]) -> Group:
    """Return the guarantees as a table with notes."""
    title = f"Samples that suffice for epsilon = {question.epsilon}"
    if question.samples is not None:
        title = f"Accuracy guaranteed by a sample of {_format_sample_size(question.samples)}"
    heading = Text(f"{class_description}\n{title}, except with probability {question.eta}", style="bold")
    return Group(
        heading, _build_table(question, guarantees), _build_notes(question, guarantees), Text(f"\n{_ASSUMPTIONS}")
    )


def _describe_claim(bound: str, question: Question) -> str:
    low_error_template = (
        "Any classifier with {} has a true error of at most epsilon. Training is not promised to find one."
    )
    allowed_error = (
        f"a training error of at most {1 - question.r:.12g} epsilon" if question.r < 1 else "no training errors"
    )
    return {
        THEOREM_1: "Every classifier's true error is within epsilon of its training error.",
        THEOREM_2: low_error_template.format(allowed_error),
        THEOREM_3: f"If the best classifier in the class has a true error of at most {question.p0:.12g}, one with the "
        "least training error is within epsilon of that.",
        BAUM_HAUSSLER: low_error_template.format("a training error of at most 0.5 epsilon"),
    }[bound]


def _build_table(question: Question, guarantees: list[Guarantee]) -> Table:
    table = Table("Bound", "Method", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Samples" if question.samples is None else "Epsilon", justify="right", overflow="fold")
    table.add_column("Standing")
    for bound, group in groupby(guarantees, key=lambda guarantee: guarantee.bound):
        for index, guarantee in enumerate(group):
            status_label = _STATUS_LABELS[guarantee.status] + (" (default)" if guarantee.default else "")
            bound_label = bound if index == 0 else ""
            table.add_row(
                bound_label,
                guarantee.method,
                _format_result(guarantee, question),
                status_label,
                style="bold" if guarantee.default else None,
            )
    return table


def _build_notes(question: Question, guarantees: list[Guarantee]) -> Table:
    notes = [(guarantee.bound, _describe_claim(guarantee.bound, question)) for guarantee in guarantees]
    notes += [
        (guarantee.method, _METHOD_DESCRIPTIONS[guarantee.method])
        for guarantee in guarantees
        if guarantee.method in _METHOD_DESCRIPTIONS
    ]
    notes += [
        ("no answer", f"{guarantee.bound}, {guarantee.method}: {guarantee.no_answer}")
        for guarantee in guarantees
        if guarantee.no_answer
    ]
    if any(guarantee.status == "unchecked" for guarantee in guarantees):
        notes.append(("unchecked", "Quoted from the literature, but not compared with the paper's text."))
    if any(guarantee.vacuous for guarantee in guarantees):
        notes.append(("vacuous", "Says nothing: it allows any error rate."))
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    for term, definition in dict.fromkeys(notes):
        grid.add_row(term, definition)
    return grid


def _format_result(guarantee: Guarantee, question: Question) -> str:
    if guarantee.samples is None or guarantee.epsilon is None:
        return "no answer"
    if guarantee.vacuous:
        return "vacuous"
    return _format_sample_size(guarantee.samples) if question.samples is None else _format_rounded_up(guarantee.epsilon)


def _format_sample_size(samples: int) -> str:
    return f"{samples:,}" if samples < 10**9 else _format_rounded_up(samples)


def _format_rounded_up(value: Real) -> str:
    return f"{_ROUND_UP.plus(Decimal(str(value))):g}".replace("+", "")


def _to_json_fields(record: Guarantee | Question) -> dict[str, object]:
    return {name: _to_json_value(value) for name, value in asdict(record).items()}


def _to_json_value(value: object) -> object:
    if isinstance(value, int) and value > _MAX_EXACT_INTEGER:
        value = to_real(to_precise(value))
    if isinstance(value, Decimal):
        return f"{value:e}"
    return None if value == math.inf else value
