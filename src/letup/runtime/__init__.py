"""Carries out the decisions of `letup.core` in threads, on asyncio and on trio.

Every step is written once, as a coroutine. A task awaits it. In a thread its waits block instead of
suspending, so `run_sync` runs it to the end with no event loop.

To keep start-up quick, asyncio, trio, logging and the limits load only where they are used.
"""
