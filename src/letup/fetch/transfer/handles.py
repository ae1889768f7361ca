"""Sets up libcurl for each download: its URL, headers, cookies and login."""

import os

import pycurl

from letup.batch.headers import is_credential
from letup.fetch.credentials import gets_credentials
from letup.fetch.inputs.netrc import Netrc
from letup.fetch.options import FetchOptions
from letup.fetch.transfer.transfer import DownloadTransfer

_BUFFER = 512 * 1024

_Settings = tuple[bool, bool, bool, tuple[str, ...]]
"""The arguments of `DownloadHandles._configure`."""


class DownloadHandles:
    """Sets up the handles of a download, which share one cookie jar."""

    def __init__(self, options: FetchOptions) -> None:
        self._options = options
        self._settings: dict[pycurl.Curl, _Settings] = {}
        self._netrc = Netrc()
        self._default_login = self._netrc.has_default
        self._cookie_jar = pycurl.CurlShare()
        self._cookie_jar.setopt(pycurl.SH_SHARE, pycurl.LOCK_DATA_COOKIE)

    def close(self) -> None:
        self._cookie_jar.close()

    def _set_up(self, curl: pycurl.Curl) -> None:
        curl.setopt(pycurl.SHARE, self._cookie_jar)
        curl.setopt(pycurl.COOKIEFILE, "")  # turns cookies on
        curl.setopt(pycurl.BUFFERSIZE, _BUFFER)
        # Ask for no compression. `codings` unpacks a response that is compressed anyway.
        curl.setopt(pycurl.ACCEPT_ENCODING, "identity")
        curl.setopt(pycurl.HTTP_CONTENT_DECODING, False)
        if self._netrc.path:
            curl.setopt(pycurl.NETRC_FILE, os.fsencode(self._netrc.path))
        if not self._settings:
            for cookie in self._options.cookies:
                curl.setopt(pycurl.COOKIELIST, cookie)

    def prepare(self, curl: pycurl.Curl, transfer: DownloadTransfer) -> None:
        job = transfer.job
        url, origin, secure = job.url, job.origin.name, job.url[4] == "s"
        trusted = gets_credentials(self._options, origin, job.home.name)
        # An entry names only a host, so a redirect must not draw its password out of TLS.
        netrc = bool(self._netrc.path) and (
            (trusted and self._default_login)
            or (self._netrc.names(origin) and (trusted or secure or job.spec.url[4] != "s"))
        )
        settings = trusted, netrc, job.digest_login, transfer.request_lines
        if self._settings.get(curl) != settings:
            if curl not in self._settings:
                self._set_up(curl)
            self._settings[curl] = settings
            self._configure(curl, *settings)
        curl.setopt(pycurl.URL, url.replace("//", f"//{job.login}@", 1) if job.login else url)

    def _configure(
        self,
        curl: pycurl.Curl,
        trusted: bool,
        netrc: bool,
        digest_login: bool,
        request_lines: tuple[str, ...],
    ) -> None:
        """Replaces the headers and login of the handle's previous request."""
        lines = list(request_lines)
        curl.unsetopt(pycurl.COOKIE)
        for name, value in self._options.headers.items():
            if trusted and value and name.lower() == "cookie":
                # libcurl joins this option to the jar's cookies, in one Cookie header.
                curl.setopt(pycurl.COOKIE, value.encode(errors="surrogateescape"))
            elif trusted or not (value and is_credential(name)):
                lines.append(f"{name}: {value}" if value else f"{name}:")
        curl.unsetopt(pycurl.HTTPHEADER)
        if lines:
            curl.setopt(
                pycurl.HTTPHEADER, [line.encode(errors="surrogateescape") for line in lines]
            )
        curl.setopt(pycurl.NETRC, pycurl.NETRC_OPTIONAL if netrc else pycurl.NETRC_IGNORED)
        curl.setopt(
            pycurl.HTTPAUTH, pycurl.HTTPAUTH_DIGEST if digest_login else pycurl.HTTPAUTH_BASIC
        )
