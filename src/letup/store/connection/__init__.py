"""Runs a store's blocking calls in the background, within a time limit."""
