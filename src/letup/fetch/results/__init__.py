"""Records how each row ended, for the summary, the report and the live view."""
