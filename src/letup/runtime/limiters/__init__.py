"""Limits that threads and tasks can wait for."""
