"""Holds the rate and the quotas of a guard that has no store over its copies on one machine.

    copies.py        what a guard's copies have in common, and the moments at which one is made
      call_site.py   recognises a guard that another process has made by the same import
      workers.py     finds out that this process is a worker, or is about to start one
      folder.py      the private folder of the file, and its removal
      admission.py   runs the rate, the quotas and the pause in transactions on that file

A guard keeps its own limiters and their queues. Only at its first copy do they begin to use a file,
which is that of `store/file/`, and only then are the last two modules loaded.
"""
