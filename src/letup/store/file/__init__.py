"""The kind of store that is a SQLite file, which the processes of one machine share.

    storage.py -> membership.py --> members.py       leases, and whose turn it is
                                '-> saved_guard.py   loads core's limits, and saves them again
                                      '-> table.py, clock.py

Each request is one transaction on the guard's row. `SavedGuard` needs only a `LimitsFile`, so it
can be used with no members and no threads. The row is a stored format: see docs/fleet.md.
"""
