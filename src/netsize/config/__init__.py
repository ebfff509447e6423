"""The schema of a study file, and its conversion to plain argument objects."""
