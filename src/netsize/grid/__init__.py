"""Jobs, aggregation, comparisons and claims of a grid study."""
