"""Reads an answer: whether it is whole, and the values that are picked from it."""
