"""Counts tokens and money: before a request, after its answer, and over all runs."""
