"""Every decision that letup makes, with no I/O, clock, sleep, lock or random source.

Times and random draws come in as arguments, so the guard, the downloader and the simulator run the
same code. Each keeps one `AdmissionController` and one `WaitQueue` for a service, and one `Call`
for each call to it.
"""
