"""Sets up a run's parts, runs the engine, and closes them however the run ends."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from math import inf
from threading import Thread

from letup.batch.curl import max_connections
from letup.batch.engine import BatchEngine
from letup.batch.input_queue import POLL_INTERVAL, InputQueue
from letup.batch.log import log_warning
from letup.batch.progress import ProgressCallback
from letup.batch.scheduling.scheduler import Scheduler
from letup.batch.scheduling.shared import SharedLimits
from letup.fetch.command import FetchCommand
from letup.fetch.credentials import check_origins, of_one_origin, one_origin_credential
from letup.fetch.inputs.sources import Rows, StrPath, Warn, are_files, from_lists, ignore
from letup.fetch.inputs.spec import DownloadSpec, specs_of
from letup.fetch.job import DownloadJob
from letup.fetch.options import FetchOptions
from letup.fetch.results.recorder import ResultRecorder
from letup.fetch.results.report import Report
from letup.fetch.results.summary import FetchCounters
from letup.fetch.storage.folder import Folder
from letup.fetch.storage.spending_file import open_spending
from letup.fetch.transfer.handles import DownloadHandles
from letup.fetch.transfer.response_handler import DownloadHandler
from letup.runtime.backends.thread_signal import ThreadSignal


def rows_of_lists(lists: Sequence[StrPath], options: FetchOptions, warn: Warn) -> Rows:
    """The rows of the lists. Those that can be read twice are first checked for their origins."""
    form, report = options.list_format, options.report
    check_origins(
        from_lists([it for it in lists if are_files([it])], form, report, ignore), options
    )
    yield from from_lists(lists, form, report, warn)


def run(
    rows: Rows,
    directory: StrPath,
    options: FetchOptions,
    counters: FetchCounters,
    *,
    finite: bool,
    on_progress: ProgressCallback | None = None,
    warn: Warn = log_warning,
) -> None:
    """Downloads every row. `counters` stay valid if the run ends early."""
    lookahead = inf if finite else options.lookahead
    options = replace(
        options, lookahead=lookahead, connections=max_connections(options.connections)
    )
    input_queue = InputQueue[DownloadSpec]()
    shared = None if options.store is None else SharedLimits(options, input_queue.notify, warn)
    reports = options.report is not None
    specs = specs_of(rows, options.name, reports, options.id, options.checksum, warn)
    if credential := one_origin_credential(options):
        specs = of_one_origin(specs, credential)
    first = list(islice(specs, 1))  # so that an invalid list leaves no folder behind
    with ExitStack() as stack:
        stack.push(_as_os_error)
        folder = stack.enter_context(closing(Folder(directory, options)))
        report = (
            stack.enter_context(Report(options.report, options.sha256)) if options.report else None
        )
        spending, new_job = None, partial(DownloadJob, folder.parts)
        if options.states_limits:
            spending = open_spending(folder.home / "spent.db", options.policy, stack)
        scheduler = Scheduler(
            options, DownloadSpec, new_job, shared, spending=spending, learned=folder.learned
        )
        stack.callback(scheduler.close)
        recorder = ResultRecorder(folder, report, counters, options, scheduler.network, warn)
        handles = stack.enter_context(closing(DownloadHandles(options)))
        handler = DownloadHandler(options, folder, recorder, counters)
        command = FetchCommand(options, scheduler, handles, handler, recorder)
        engine = BatchEngine(options, command, input_queue, scheduler, counters, on_progress, warn)
        _run_engine(engine.run, input_queue, lambda: input_queue.fill(chain(first, specs)))


def _run_engine(
    run_engine: Callable[[], None], input_queue: InputQueue[DownloadSpec], feed: Callable[[], None]
) -> None:
    """Runs the engine on a new thread, while this thread reads the list with `feed`."""
    ended, finished = ThreadSignal(), False
    errors: list[BaseException] = []

    def work() -> None:
        nonlocal finished
        try:
            run_engine()
        except BaseException as error:
            errors.append(error)
        finally:
            input_queue.close()
            finished = True
            ended.set()

    thread = Thread(target=work, name="letup-fetch", daemon=True)
    try:
        thread.start()
        feed()
        while not finished:  # an interrupted `join` would mark the thread as finished
            ended.wait(POLL_INTERVAL)
    finally:
        # The folder must stay open until the engine has stopped, even after a second Ctrl-C.
        input_queue.close()
        while thread.is_alive():
            with suppress(KeyboardInterrupt):
                thread.join() if finished else ended.wait(POLL_INTERVAL)
    if errors:
        raise errors[0]


def _as_os_error(_kind: object, error: BaseException | None, _trace: object) -> None:
    if isinstance(error, sqlite3.Error):
        raise OSError(None, str(error)) from error
