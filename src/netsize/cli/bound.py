"""`netsize bound`: what theory guarantees for a class of classifiers."""

import json
import re
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Annotated

import typer

from netsize.exceptions import UserError

if TYPE_CHECKING:  # the theory is imported on use, so that other commands do not wait for it
    from netsize.theory import Guarantee, Question

_CLASS = "The class"
_QUESTION = "The question"
_CLASS_OPTIONS = "--functions; --inputs and --hidden; or --inputs, --width and --depth"


def _build_option(help_text: str, panel: str, metavar: str) -> typer.models.OptionInfo:
    return typer.Option(help=help_text, rich_help_panel=panel, metavar=metavar)


def bound(
    inputs: Annotated[int | None, _build_option("Inputs of the network.", _CLASS, "N")] = None,
    hidden: Annotated[int | None, _build_option("Hidden units of a threshold network.", _CLASS, "H")] = None,
    width: Annotated[int | None, _build_option("Units in each hidden layer of a ReLU net.", _CLASS, "W")] = None,
    depth: Annotated[int | None, _build_option("Hidden layers of a ReLU net.", _CLASS, "L")] = None,
    functions: Annotated[str | None, _build_option("Size of a finite class: 101, 1e30 or 2^500.", _CLASS, "N")] = None,
    epsilon: Annotated[float | None, _build_option("Target accuracy; gives the sample size.", _QUESTION, "X")] = None,
    samples: Annotated[str | None, _build_option("Sample size; gives the accuracy.", _QUESTION, "M")] = None,
    eta: Annotated[float, _build_option("Probability that the guarantee fails.", _QUESTION, "X")] = 0.05,
    r: Annotated[float, _build_option("Theorem 2 allows a training error of (1 - r) epsilon.", _QUESTION, "X")] = 0.5,
    bayes_error: Annotated[
        float, _build_option("Minimum true error in the class, for Theorem 3.", _QUESTION, "X")
    ] = 0.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Compute the sample size that theory requires, or the accuracy that it guarantees.

    Example: netsize bound --inputs 10 --hidden 5 --epsilon 0.1
    """
    from netsize.theory import presentation

    question = _parse_question(epsilon, samples, eta, r, bayes_error)
    class_description, guarantees = _compute_guarantees(
        question, functions, inputs=inputs, hidden=hidden, width=width, depth=depth
    )
    if as_json:
        typer.echo(
            json.dumps(
                presentation.build_json_record(class_description, question, guarantees), indent=2, allow_nan=False
            )
        )
    else:
        from rich.console import Console

        Console(highlight=False).print(presentation.build_terminal_report(class_description, question, guarantees))


def _parse_question(epsilon: float | None, samples: str | None, eta: float, r: float, bayes_error: float) -> "Question":
    from netsize.theory import Question, validation

    if (epsilon is None) == (samples is None):
        raise UserError("Give either --epsilon, to get a sample size, or --samples, to get an accuracy.")
    if epsilon is not None:
        validation.check_probability("--epsilon", epsilon)
    validation.check_probability("--eta", eta)
    validation.check_margin("--r", r)
    validation.check_best_error("--bayes-error", bayes_error)
    sample_count = None if samples is None else _parse_count("--samples", samples)
    return Question(epsilon=epsilon, samples=sample_count, eta=eta, r=r, p0=bayes_error)


def _compute_guarantees(
    question: "Question", functions: str | None, **size_options: int | None
) -> "tuple[str, list[Guarantee]]":
    """Return a description of the class that the options select, and its bounds."""
    from netsize import theory
    from netsize.theory.validation import check_unit_count

    counts = {name: check_unit_count(f"--{name}", value) for name, value in size_options.items() if value is not None}
    sizes = ", ".join(f"{name} {value:,}" for name, value in counts.items())
    if functions is not None and not counts:
        class_description = f"A finite class of size {functions}, fixed before the data are seen"
        return class_description, theory.finite_guarantees(_parse_log_class_size(functions), question)
    if functions is None and counts.keys() == {"inputs", "hidden"}:
        class_description = f"A threshold network with one hidden layer ({sizes})"
        return class_description, theory.threshold_guarantees(counts["inputs"], counts["hidden"], question)
    if functions is None and counts.keys() == {"inputs", "width", "depth"}:
        class_description = f"A ReLU net that classifies by its sign ({sizes})"
        return class_description, theory.relu_guarantees(counts["inputs"], counts["width"], counts["depth"], question)
    raise UserError(f"Describe one class, with {_CLASS_OPTIONS}.")


def _parse_log_class_size(text: str) -> Decimal:
    """Return ln N, without computing an N such as 2^1000000."""
    power = re.fullmatch(r"(.+?)(?:\^|\*\*)(.+)", text)
    if power:
        base = _parse_count("--functions", power[1])
        exponent = _parse_count("The exponent of --functions", power[2], minimum=0)
        return Decimal(base).ln() * exponent
    scientific = re.fullmatch(r"([1-9]\d*)[eE]\+?(\d{1,100})", text)
    if scientific:
        return Decimal(scientific[1]).ln() + int(scientific[2]) * Decimal(10).ln()
    return Decimal(_parse_count("--functions", text)).ln()


def _parse_count(name: str, text: str, minimum: int = 1) -> int:
    from netsize.theory.validation import check_integer

    try:
        return check_integer(name, Decimal(text), minimum)
    except InvalidOperation:
        raise UserError(f"{name} must be a whole number such as 5000 or 1e6, not {text!r}.") from None
