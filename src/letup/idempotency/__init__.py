"""Middleware that makes a server honour `Idempotency-Key`, so that a repeat runs no handler.

    asgi.py --+                     +-- recorder.py   collects the handler's response
              +-- middleware.py ----+-- request.py    the key and the fingerprint --> sender.py
    wsgi.py --+                     +-- keys.py       who runs the handler --> stores/

The two adapters only translate their protocol, and a store only has a conditional write. So each
rule exists once.
"""

from letup.idempotency.asgi import ASGIMiddleware
from letup.idempotency.wsgi import WSGIMiddleware

__all__ = ["ASGIMiddleware", "WSGIMiddleware"]
