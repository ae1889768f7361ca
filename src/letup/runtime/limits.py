"""Errors pickled by letup 0.1.0 name this module. They are defined in `letup.errors`."""

from letup.errors import StoreError

__all__ = ["StoreError"]
