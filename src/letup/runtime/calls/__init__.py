"""Runs one call through a guard: its attempts, timeouts and backoff."""
