"""Finds the certificate authorities to trust. pycurl's wheel ignores the usual variables."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from letup.errors import InputError

_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE")
# A Python that was built elsewhere names its builder's paths, so the well-known ones follow.
_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def ca_bundle(cacert: str | None, bundles: Sequence[str] = _BUNDLES) -> str | None:
    """The path of the user's choice, else the environment's, else the system's, else certifi's.

    It is `None` for the certificate store of Windows, which is not a file.
    """
    if chosen := next(filter(None, (cacert, *map(os.environ.get, _VARIABLES))), None):
        if sys.platform == "win32" and Path(chosen).is_dir():
            raise InputError(f"{chosen} is a folder: on Windows, give the certificates in one file")
        return chosen
    if sys.platform == "win32":
        return None
    import ssl

    import certifi

    paths = (ssl.get_default_verify_paths().cafile, *bundles)
    return next((path for path in paths if path and Path(path).is_file()), certifi.where())
