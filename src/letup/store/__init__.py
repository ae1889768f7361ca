"""Limits that a fleet of processes shares through a store.

    SharedLimiter (guards) --+                    +--> StoreSession --> Storage: file/ or redis/
                             +-> SharedAdmission -+
    a batch's scheduler -----+                    +--> this process's share, in an outage

A `SharedAdmission` stands in for an `AdmissionController`, and never blocks. Its session makes one
round trip at a time in the background, and each carries all that is pending. `storage.py` says what
a kind of store must do. Only `redis/` needs redis-py.

Users reach this package through `store=`. Only the formats of the file and the keys are public.
"""

from letup.store.store import Store

__all__ = ["Store"]
