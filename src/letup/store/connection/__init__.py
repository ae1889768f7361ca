"""Sends commands to a Redis server within a time limit, and reconnects after an outage."""
