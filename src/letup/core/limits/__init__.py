"""The limits that decide whether an attempt may start, and the queue of those that wait."""
