"""Reads the requests, responses and errors of each HTTP client library."""
