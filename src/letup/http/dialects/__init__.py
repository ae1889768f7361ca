"""What services say in their own ways: error codes, waits in the body, and headers of their own.

A dialect is recognised by the response and never by the host, so it also works through a gateway.
To add one, list its error codes in `codes.py`, or write one function in `rules.py`.
"""
