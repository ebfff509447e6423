"""Experiments that compare the theory with training. Each subpackage is one experiment."""
