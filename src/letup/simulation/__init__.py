"""Simulates many clients against a model server, in virtual time, with the decisions of `core`.

run          `simulate`, which compares policies in one scenario
scenarios/   who calls which server, and which policies are compared
conditions   the parameters of a scenario
estimate     rejects a run that is too large or could never end
engine/      the event loop, and a guard that runs on it
servers/     the model servers
results/     the metrics, and how they are shown
"""

from letup.simulation.run import simulate

__all__ = ["simulate"]
