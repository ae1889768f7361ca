"""Sets up a run's parts, runs the engine, and closes them however the run ends."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain, islice
from math import inf
from operator import attrgetter
from pathlib import Path

from letup import formatting
from letup.batch.curl import max_connections
from letup.batch.engine import BatchEngine
from letup.batch.progress import ProgressCallback
from letup.batch.scheduling.scheduler import Scheduler
from letup.batch.scheduling.shared import SharedLimits
from letup.batch.signals import on_signals, raise_interrupt
from letup.batch.time_left import projected_time
from letup.errors import InputError, StoreError
from letup.send import dry_run
from letup.send.command import SendCommand
from letup.send.costs.forecast import from_bodies
from letup.send.gate import Gate
from letup.send.handler import ReplyHandler
from letup.send.inputs.lines import Line
from letup.send.journal import Journal
from letup.send.options import SendOptions
from letup.send.outputs.lines import ResultLines
from letup.send.outputs.paths import checked_output, journal_path
from letup.send.outputs.table import ResultTable
from letup.send.plan import Plan
from letup.send.recorder import Recorder, Results, write_failure
from letup.send.request import Request, SendJob
from letup.send.source import Rows, open_source
from letup.send.summary import SendCounters
from letup.send.transfer import SendHandles
from letup.tables.writing import WRITERS

_LOOKAHEAD = 500
_LONG_INPUT = 200_000


@dataclass
class Run:
    """One run of a batch. `counters` stay valid if it ends early, and `stopped` there says why.

    The first of its `signals` lets the running requests finish, and the second stops them.
    """

    options: SendOptions
    counters: SendCounters
    warn: Callable[[str], object]
    signals: tuple[str, ...]
    on_progress: ProgressCallback | None = None

    def send(self, rows: Rows, output: Path | None) -> None:
        """Sends the rows that are not finished, and writes the results.

        Raises:
            InputError: The input, the results file or its journal cannot be used.
            StoreError: The store cannot be reached or used. Nothing was sent.
            KeyboardInterrupt: A signal stopped the run.
        """
        options, counters = self.options, self.counters
        if output is not None:
            name = os.fspath(rows) if isinstance(rows, str | os.PathLike) else None
            output = checked_output(output, name)
        elif not options.dry_run:
            raise InputError("give -o FILE for the results, or --dry-run")
        plan: Plan
        has_store = options.store is not None and not options.dry_run
        shared = SharedLimits(options, lambda: plan.notify(), self.warn) if has_store else None
        with on_signals(self.signals, raise_interrupt), ExitStack() as stack:
            try:
                journal, plan, recorder = self._prepare(rows, output, stack)
            except (OSError, StoreError) as error:
                counters.stopped.append(write_failure(error, output or Path("the results")))
                return
            try:
                if options.dry_run:
                    self._describe(plan)
                    return
                interrupted = plan.left > 0 and self._send(journal, plan, recorder, shared, stack)
            finally:
                counters.rows = plan.total
            recorder.finish(plan, interrupted=interrupted)
            if interrupted:
                raise KeyboardInterrupt

    def _prepare(
        self, rows: Rows, output: Path | None, stack: ExitStack
    ) -> tuple[Journal, Plan, Recorder]:
        """Reads the whole input, and matches it with the journal."""
        options, counters = self.options, self.counters
        path = journal_path(output) if output else None
        if output and path and not options.dry_run:
            target = output
        else:  # a dry run writes only beside a temporary copy of the journal
            path = stack.enter_context(dry_run.copy_of(path))
            target = path.with_name(f"results{output.suffix if output else ''}")
        table = None
        if options.columns or options.pick or target.suffix.lower() in WRITERS:
            table = ResultTable(target, options.answer_check, counters, self.warn)
            stack.callback(table.close)
        source = stack.enter_context(open_source(rows, options, table.keep if table else None))
        first = list(islice(source.lines, 1))  # so that an invalid input leaves no file behind
        journal = stack.enter_context(closing(Journal(path, output, options)))
        journal.set_purpose(options, source.form())
        plan = Plan(journal, self._announced(chain(first, source.lines)), options)
        self._check_output_bounds(plan)
        plan.several_origins = source.destinations.several
        if table:
            table.source = source.table
        results: Results = table or ResultLines(target)
        recorder = Recorder(journal, results, target, source.name, counters)
        recorder.restore(plan, self.warn)
        counters.rows, counters.ledger = counters.ended + plan.left, journal.ledger
        counters.to_send = plan.rest()
        if options.resend and not plan.chosen:
            self.warn("--resend chooses no row")
        return journal, plan, recorder

    def _announced(self, lines: Iterator[Line]) -> Iterator[Line]:
        """Yields the lines, and explains the wait if there are very many."""
        yield from islice(lines, _LONG_INPUT)
        for line in islice(lines, 1):
            self.warn("the input is long, and is read to its end before the first request")
            yield line
        yield from lines

    def _check_output_bounds(self, plan: Plan) -> None:
        """Refuses a cap that a single answer could pass. A dry run only says so."""
        options = self.options
        if options.max_spend is None or not (options.price and options.price.output):
            return
        if unbounded := plan.rest(within_limit=True).unbounded:
            problem = (
                "--max-spend needs a bound on each answer: add max_tokens, or the service's own "
                f"name for it, to {formatting.counted(unbounded, 'request')}. "
                "If answers are free, give output=0 in --price"
            )
            if not options.dry_run:
                raise InputError(problem)
            self.warn(problem)

    def _describe(self, plan: Plan) -> None:
        counters = self.counters
        counters.estimate = from_bodies(plan.rest(within_limit=True), self.options.price)
        for request in plan.take(1):
            counters.first_request = dry_run.request_text(request, self.options)

    def _send(
        self,
        journal: Journal,
        plan: Plan,
        recorder: Recorder,
        shared: SharedLimits | None,
        stack: ExitStack,
    ) -> bool:
        """Runs the engine, and returns whether a signal stopped it."""
        counters, warn = self.counters, self.warn
        # Reading far ahead only helps to reach the rows of another origin.
        lookahead = inf if plan.several_origins else _LOOKAHEAD
        connections = max_connections(self.options.connections)
        options = replace(self.options, lookahead=lookahead, connections=connections)
        gate = Gate(journal.ledger, options.max_spend, recorder)
        scheduler = Scheduler(
            options,
            Request,
            SendJob,
            shared,
            attrgetter("demand"),
            journal.spending,
            journal.learned,
            gate.allows,
        )
        stack.callback(scheduler.close)
        scheduler.network.several_origins = plan.several_origins
        if options.keep_going:
            recorder.first_answers.stop_watching()
        handler = ReplyHandler(options, recorder, journal.ledger, counters)
        command = SendCommand(
            plan, SendHandles(options, journal.key), handler, recorder, gate, warn
        )
        engine = BatchEngine(options, command, plan, scheduler, counters, self.on_progress, warn)

        def stop() -> None:
            if command.stopping:
                plan.close()
            command.stopping = engine.draining = True

        with on_signals(self.signals, stop):
            engine.run()
        unfinished = counters.ended < counters.rows
        if gate.has_passed_cap():
            counters.stopped.append(gate.excess())
        if command.reached_cap:
            counters.stopped.append(gate.reason_to_stop(counters.rows - counters.ended))
        sample = counters.sample
        if sample.answers and (command.reached_cap or options.limit is not None):
            rest = plan.rest()
            seconds = projected_time(
                scheduler, rest.requests, sample.amounts_each(rest), sample.latency / sample.answers
            )
            counters.estimate = (
                sample.project(rest, options.price, seconds) if rest.requests else None
            )
        return (command.stopping and unfinished) or plan.closed
