"""Clocks, waiting and cancellation, for threads, asyncio and trio."""
