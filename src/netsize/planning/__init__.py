"""Estimates of time and resources, the status of a run, and pruning."""
