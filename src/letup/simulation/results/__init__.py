"""Measures a simulation, and prepares its figures for display."""
