"""Writes the results from the journal, and never over a file that holds the user's own work."""
