"""A guard's events and counters."""
