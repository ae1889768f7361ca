"""`download`: the downloader's Python interface."""

import os
from collections.abc import Iterable, Mapping, Sized
from typing import Unpack

from letup.batch.log import log_warning
from letup.core.http_semantics import Statuses
from letup.fetch.credentials import check_origins, one_origin_credential
from letup.fetch.inputs.sources import StrPath, are_files, from_program
from letup.fetch.options import FetchOptions, default_settings
from letup.fetch.results.summary import FetchCounters, Summary
from letup.fetch.run import rows_of_lists, run
from letup.policy import Policy, Settings
from letup.policy.units import Duration


def download(
    urls: StrPath | Iterable[str | Mapping[str, object]],
    directory: StrPath,
    *,
    policy: Policy | None = None,
    column: str | None = None,
    encoding: str | None = None,
    quotes: bool | None = None,
    sheet: str | None = None,
    id: str | None = None,
    checksum: str | None = None,
    name: str | None = None,
    expect: str | Iterable[str] | None = None,
    headers: Mapping[str, str] | None = None,
    allow_origin: str | Iterable[str] = (),
    cookies: StrPath | None = None,
    cacert: StrPath | None = None,
    connections: int = FetchOptions.connections,
    max_size: int | str | None = None,
    stall_timeout: Duration | None = FetchOptions.stall_timeout,
    patience: Duration | None = "auto",
    retry_status: Statuses = (),
    throttle_status: Statuses = (),
    raw: bool = False,
    refresh: bool = False,
    adopt: bool = False,
    overwrite: bool = False,
    skip_permanent: bool = False,
    report: StrPath | None = None,
    sha256: bool = False,
    shard: str | tuple[int, int] | None = None,
    store: object = None,
    **settings: Unpack[Settings],
) -> Summary:
    """Downloads a list of URLs into a folder, as fast as each server allows.

    It blocks until every row has ended. It uses no event loop, so it also works inside a running
    one. Calling it again skips the files that are already there.

    Example:
        Download two files, and list any that failed::

            summary = download(["https://example.com/a.jpg", "https://example.com/b.jpg"], "images")
            for failure in summary.failures:
                print(failure.url, failure.cause)

    Args:
        urls: The path of a list file, one URL, or an iterable of URLs or of rows such as
            `{"url": ..., "name": ..., "sha256": ...}`.
        directory: The folder to download into. It is created if needed.
        policy: The policy for each origin. The default is the `bulk` preset with no timeout.
        column: The column that holds the URLs, by name or number, or a path such as
            `"images.url"` into nested records.
        encoding: The list's encoding, such as `"cp1251"`. By default it is detected.
        quotes: True if a table quotes its cells as CSV does, and False if its quotes are only text.
            By default, a quote is text where it would swallow a URL.
        sheet: The sheet to read from an xlsx workbook.
        id: A column that identifies each row in place of its URL, so that URLs may be renewed.
        checksum: The column that holds each file's checksum, or `"none"`. By default, columns with
            names such as `md5`, `sha256` or `checksum` are used.
        name: A pattern for file names, such as `"{sku}{ext}"`.
        expect: The media types that every file must have, such as `"image"` or `"application/pdf"`.
            `"any"` also keeps a web page or an empty body under a name such as `a.jpg`, and
            lets any body replace a file.
        headers: Headers to send, as they are written. If one may be a secret, the list must have
            one origin, unless `allow_origin` is given.
        allow_origin: The origins that get the secret headers, such as `"https://example.com"` or
            `"https://*.example.com"`. The others are fetched without them.
        cookies: A cookie file in the Netscape format.
        cacert: A file or folder of certificates to trust in place of the system's.
        connections: The most requests in flight over all origins.
        max_size: A file larger than this fails. Bytes, or text such as `"20MB"`.
        stall_timeout: An attempt ends if it averages under 100 bytes a second for this long.
        patience: How long an origin may fail every request before its files fail. `"auto"` is 60
            seconds, but an hour if the failures may be a rate limit, and only a few attempts for a
            host that never responds while others do. `None` is no limit.
        retry_status: HTTP statuses to retry besides the usual ones, such as `[404, 409]`.
        throttle_status: HTTP statuses to treat like 429, such as `403`.
        raw: Save each body as it is sent, even if it has a Content-Encoding.
        refresh: Ask whether each finished file has changed on the server, and replace it if so.
        adopt: Accept the files that another tool has put in the folder, if they match their
            checksum or the size on the server. One that is cut short is downloaded again.
        overwrite: Replace files that letup did not write, or that were edited since.
        skip_permanent: Skip URLs that got 404 or 410 in an earlier run.
        report: A `.csv`, `.tsv` or `.jsonl` file in which to write each row's outcome.
        sha256: Add each file's SHA-256 to the report.
        shard: Download only shard I of N, as `"2/4"` or `(2, 4)`.
        store: A file, or a Redis URL or client, in which processes share each origin's limits.
        **settings: Settings of `Policy`, such as `rate="10/s"`, that override `policy`.

    Returns:
        The counts, and a `Failure` for each row that failed. A failed row raises nothing.
        What was assumed about a list, or left out of it, is a warning on the `letup` logger.

    Raises:
        ValueError: An argument, the list or the folder cannot be used.
        OSError: The disk is full or cannot be written. Calling again resumes the download.
        StoreError: `store` cannot be reached or used at the start.
    """
    options = FetchOptions.parse(
        (policy or Policy(**default_settings())).replace(**settings),
        column=column,
        encoding=encoding,
        quotes=quotes,
        sheet=sheet,
        id=id,
        checksum=checksum,
        name=name,
        expect=expect,
        headers=headers,
        allow_origin=allow_origin,
        cookies=cookies,
        cacert=cacert,
        connections=connections,
        max_size=max_size,
        stall_timeout=stall_timeout,
        patience=patience,
        retry_status=retry_status,
        throttle_status=throttle_status,
        raw=raw,
        refresh=refresh,
        adopt=adopt,
        overwrite=overwrite,
        skip_permanent=skip_permanent,
        report=report,
        sha256=sha256,
        shard=shard,
        store=store,
    )
    if isinstance(urls, str | os.PathLike):
        rows, finite = rows_of_lists([urls], options, log_warning), are_files([urls])
    else:
        rows, finite = from_program(urls, options.list_format, log_warning), isinstance(urls, Sized)
        if finite and one_origin_credential(options):
            held = list(rows)  # something that has a length may still be readable only once
            check_origins(iter(held), options)
            rows = iter(held)
    counters = FetchCounters()
    run(rows, directory, options, counters, finite=finite)
    return counters.summary()
