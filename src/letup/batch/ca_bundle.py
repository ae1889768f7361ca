"""Finds the certificate authorities to trust. pycurl's wheel ignores the usual variables."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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


@contextmanager
def ca_bundle(cacert: str | None, bundles: Sequence[str] = _BUNDLES) -> Iterator[str]:
    """The path of the user's choice, else the environment's, else the system's, else certifi's."""
    if chosen := next(filter(None, (cacert, *map(os.environ.get, _VARIABLES))), None):
        if sys.platform == "win32" and Path(chosen).is_dir():
            raise InputError(f"{chosen} is a folder: on Windows, give the certificates in one file")
        yield chosen
        return
    import ssl

    import certifi

    if sys.platform != "win32":
        paths = (ssl.get_default_verify_paths().cafile, *bundles)
        yield next((path for path in paths if path and Path(path).is_file()), certifi.where())
        return
    from tempfile import TemporaryDirectory

    # Windows has a company's own roots, but adds public ones only on first use. They go in a
    # file, since with none libcurl leaves the check to Schannel, which under Wine makes no check.
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    with TemporaryDirectory() as folder:
        path = Path(folder, "roots.pem")
        path.write_text("".join(map(ssl.DER_cert_to_PEM_cert, context.get_ca_certs(True))), "ascii")
        yield str(path)
