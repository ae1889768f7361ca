"""Decides which row gets the next request, and when."""
