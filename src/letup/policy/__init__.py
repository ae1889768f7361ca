"""Policies as validated, frozen data: the settings, their units, policy files and presets."""

from letup.errors import PolicyError
from letup.policy.model import JITTERS, Breaker, Budget, Jitter, Policy, Settings

__all__ = ["JITTERS", "Breaker", "Budget", "Jitter", "Policy", "PolicyError", "Settings"]
