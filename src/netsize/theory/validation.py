"""Argument validation. Each function raises UserError, or returns the value in the type that the formulas use."""

import numbers
import operator
from collections.abc import Collection
from decimal import Context, Decimal
from fractions import Fraction

from netsize.exceptions import UserError
from netsize.theory.arithmetic import MAX_DIGITS, MAX_SAMPLES, Number, Precise, to_precise

MAX_UNITS = 10**9
_RELATIONS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


def check_fraction(name: str, value: Number, **limits: float) -> Fraction:
    """Return `value` as written (0.1 is 1/10). `limits` are named `above`, `at_least`, `below` and `at_most`."""
    fraction = _to_fraction(name, value)
    if fraction is None or not all(_RELATIONS[relation](fraction, limit) for relation, limit in limits.items()):
        conditions = [f" {relation.replace('_', ' ')} {_format_value(limit)}" for relation, limit in limits.items()]
        raise UserError(f"{name} must be a finite number{' and'.join(conditions)}, not {_format_value(value)}.")
    return fraction


def check_real(name: str, value: Number, **limits: float) -> Precise:
    return to_precise(check_fraction(name, value, **limits))


def check_integer(name: str, value: Number, minimum: int = 1, maximum: int = MAX_SAMPLES) -> int:
    fraction = _to_fraction(name, value)
    if fraction is None or fraction.denominator != 1 or not minimum <= fraction <= maximum:
        raise UserError(
            f"{name} must be a whole number from {minimum} to {_format_value(maximum)}, not {_format_value(value)}."
        )
    return fraction.numerator


def check_point_count(name: str, value: Number, minimum: int = 1) -> int:
    """Check a count of points to label, which is twice the sample size after symmetrisation."""
    return check_integer(name, value, minimum, 2 * MAX_SAMPLES)


def check_unit_count(name: str, value: Number, minimum: int = 1) -> int:
    """Check a count of inputs, units or layers."""
    return check_integer(name, value, minimum, MAX_UNITS)


def check_probability(name: str, value: Number) -> Fraction:
    return check_fraction(name, value, above=0, below=1)


def check_margin(name: str, value: Number) -> Fraction:
    """Check Theorem 2's r: the fraction of eps by which the training error stays below eps."""
    return check_fraction(name, value, above=0, at_most=1)


def check_best_error(name: str, value: Number) -> Fraction:
    return check_fraction(name, value, at_least=0, below=1)


def check_choice(name: str, value: str, options: Collection[str]) -> str:
    if value not in options:
        raise UserError(f"{name} must be one of {', '.join(options)}, not {value!r}.")
    return value


def _to_fraction(name: str, value: object) -> Fraction | None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal):
        return None
    if isinstance(value, numbers.Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    decimal = Decimal(str(value))
    if not decimal.is_finite():
        return None
    if abs(decimal.adjusted()) > MAX_DIGITS:  # its digits would take minutes to write out
        raise UserError(
            f"{name} must be of a size between 1e-{MAX_DIGITS} and 1e{MAX_DIGITS}, not {_format_value(value)}."
        )
    return Fraction(decimal)


def _format_value(value: object) -> str:
    if isinstance(value, int) and abs(value) >= MAX_UNITS:
        return f"{Decimal(value).normalize(Context(prec=12)):e}".replace("+", "")
    return repr(value) if isinstance(value, str) else str(value)
