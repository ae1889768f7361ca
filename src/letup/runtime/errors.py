"""Errors pickled by letup 0.1.0 name this module. They are defined in `letup.errors`."""

from letup.errors import AttemptTimeout, CircuitOpen, DeadlineExceeded, Error, GaveUp

__all__ = ["AttemptTimeout", "CircuitOpen", "DeadlineExceeded", "Error", "GaveUp"]
