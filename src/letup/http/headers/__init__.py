"""Reads the response headers that say when to retry and how much quota is left."""
