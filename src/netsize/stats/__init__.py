"""Confidence intervals, verdicts on differences, and the scaling law."""
