"""The report of a table's model search."""
