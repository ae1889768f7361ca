"""Small servers behind the limiters of web frameworks.

Each takes a port and its limiter's settings, and prints the status of every response.
"""
