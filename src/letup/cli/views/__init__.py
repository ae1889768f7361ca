"""Renders plans, simulations and downloads for a terminal."""
