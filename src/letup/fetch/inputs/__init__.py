"""Turns lists of URLs into validated downloads."""
