"""HTML reports, figures and summary text."""
