import importlib
import sys

import pytest


@pytest.mark.parametrize(
    ("adapter", "library", "version", "advice"),
    [
        ("aiohttp", "aiohttp", "3.11.18", "aiohttp>=3.12.2"),
        ("aiohttp", "aiohttp", "3.12.0", "aiohttp>=3.12.2"),
        ("aiohttp", "aiohttp", "3.9.5", "aiohttp>=3.12.2"),
        ("httpx", "httpx", "1.0.dev6", "httpx<1"),
        ("requests", "urllib3", "1.26.20", "urllib3>=2.3"),
    ],
)
def test_an_unsupported_version_is_named_at_import(monkeypatch, adapter, library, version, advice):
    monkeypatch.setattr(f"{library}.__version__", version)
    monkeypatch.delitem(sys.modules, f"letup.http.{adapter}", raising=False)
    with pytest.raises(ImportError, match=f"{library} {version}: pip install '{advice}'"):
        importlib.import_module(f"letup.http.{adapter}")
