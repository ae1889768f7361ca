"""Sets up a run's parts, runs the engine, and closes them however the run ends."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from math import inf
from operator import attrgetter
from pathlib import Path

from letup.batch.curl import max_connections
from letup.batch.engine import BatchEngine
from letup.batch.headers import is_credential
from letup.batch.progress import ProgressCallback
from letup.batch.scheduling.scheduler import Scheduler
from letup.batch.scheduling.shared import SharedLimits
from letup.batch.text_files import STDIN, source_name
from letup.errors import InputError, StoreError
from letup.send.command import SendCommand
from letup.send.destinations import Destinations
from letup.send.handler import ReplyHandler
from letup.send.journal import Journal, journal_path
from letup.send.lines import Line, LineParser, read_lines
from letup.send.options import SendOptions
from letup.send.plan import Plan
from letup.send.recorder import Recorder, SendCounters, write_failure
from letup.send.request import Request, SendJob
from letup.send.transfer import SendHandles

_LOOKAHEAD = 500
_LONG_INPUT = 200_000


def run(
    name: str,
    output: Path,
    options: SendOptions,
    counters: SendCounters,
    on_progress: ProgressCallback | None,
    warn: Callable[[str], object],
) -> None:
    """Sends the requests in the file `name` that are not finished. It needs the main thread.

    `counters` stay valid if the run ends early, and `counters.stopped` then says why.

    Raises:
        InputError: The input, the results file or its journal cannot be used.
        StoreError: The store cannot be reached or used. Nothing was sent.
        KeyboardInterrupt: SIGINT or SIGTERM stopped the run.
    """
    output = _checked(output, name)
    has_credential = any(map(is_credential, options.headers))
    destinations = Destinations(options.url, options.allow_origin, has_credential=has_credential)
    parser = LineParser(destinations, options.form)
    lines = read_lines(name, options.encoding, parser)
    plan: Plan
    shared = None if options.store is None else SharedLimits(options, lambda: plan.notify(), warn)
    with _on_signal(_raise_interrupt), ExitStack() as stack:
        first = list(islice(lines, 1))  # so that an invalid input leaves no file behind
        try:
            journal = stack.enter_context(closing(Journal(output, options)))
            journal.set_purpose(options.url, parser.form, same_batch=options.same_batch)
            plan = Plan(journal, _announced(chain(first, lines), warn), options)
            recorder = Recorder(journal, plan, output, source_name(name), counters)
            recorder.restore(warn)
        except (OSError, StoreError) as error:
            counters.stopped.append(write_failure(error, output))
            return
        if not plan.left:
            return
        # Reading far ahead only helps to reach the rows of another origin.
        lookahead = inf if plan.several_origins else _LOOKAHEAD
        connections = max_connections(options.connections)
        options = replace(options, lookahead=lookahead, connections=connections)
        scheduler = Scheduler(
            options,
            Request,
            SendJob,
            shared,
            attrgetter("demand"),
            journal.spending,
            journal.learned,
        )
        stack.callback(scheduler.close)
        scheduler.network.several_origins = plan.several_origins
        handles, handler = (
            SendHandles(options, journal.key),
            ReplyHandler(options, recorder, counters),
        )
        command = SendCommand(plan, handles, handler, recorder, warn)
        engine = BatchEngine(options, command, plan, scheduler, counters, on_progress, warn)

        def stop() -> None:
            """Lets the running requests finish. A second call stops them at once."""
            if command.stopping:
                plan.close()
            command.stopping = engine.draining = True

        with _on_signal(stop):
            engine.run()
        if (command.stopping and counters.ended < counters.rows) or plan.closed:
            raise KeyboardInterrupt
        if not counters.stopped:
            recorder.sort()


def _announced(lines: Iterator[Line], warn: Callable[[str], object]) -> Iterator[Line]:
    """Yields the lines, and explains the wait if there are very many."""
    yield from islice(lines, _LONG_INPUT)
    for line in islice(lines, 1):
        warn("the input is long, and is read to its end before the first request")
        yield line
    yield from lines


def _checked(output: Path, name: str) -> Path:
    """The real path of the results, unless writing there would destroy something."""
    real = Path(os.path.realpath(output))
    if str(output) == STDIN or (output.exists() and not output.is_file()):
        raise InputError(f"the results need a file, and {output} is not one")
    if not real.parent.is_dir():
        raise InputError(f"cannot write {output}: its folder does not exist")
    with suppress(OSError):
        if os.path.samestat(real.stat(), os.stat(0 if name == STDIN else name)):  # noqa: PTH116
            raise InputError(f"the results would overwrite the input {source_name(name)}")
        if real.stat().st_size and not journal_path(real).exists():
            raise InputError(
                f"{output} exists, but not {journal_path(real).name}, which says what was sent: "
                "put that beside it, with any -wal file, to go on, or give -o a new name"
            )
    return real if output.is_symlink() else output


def _raise_interrupt() -> None:
    raise KeyboardInterrupt


@contextmanager
def _on_signal(action: Callable[[], None]) -> Iterator[None]:
    """Calls `action` on Ctrl-C, on a stop by Docker or systemd, and when the terminal closes."""
    with ExitStack() as stack:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) is not signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, lambda *_: action()))
        yield
