"""A discrete-event loop, and a guard that runs on it."""
