"""Retries and limits for HTTP: a classifier of responses and errors, and client adapters."""

from typing import TYPE_CHECKING

from letup.http.classifier import Classifier, classify
from letup.http.clients.introspection import error_body

if TYPE_CHECKING:
    from letup.http import aiohttp as aiohttp
    from letup.http import httpx as httpx
    from letup.http import httpx2 as httpx2
    from letup.http import requests as requests
else:
    # An adapter imports its client, so it loads on first use.
    def __getattr__(name):
        from importlib import import_module

        if name in ("aiohttp", "httpx", "httpx2", "requests"):
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["Classifier", "classify", "error_body"]
