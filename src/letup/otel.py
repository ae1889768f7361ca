"""Reports every guard's events to OpenTelemetry, as metrics and as events of the current span."""

from dataclasses import asdict

from letup.runtime.telemetry.events import Event, everywhere

try:
    from opentelemetry import metrics, trace
except ImportError as error:
    raise ImportError("letup.otel needs OpenTelemetry: pip install 'letup[otel]'") from error

__all__ = ["instrument", "uninstrument"]

_WAIT_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)
_STANDARD_NAMES = {
    "name": "letup.guard",
    "error": "error.type",
    "status": "http.response.status_code",
}
# A metric has a series for each set of values, so it gets only the fields that have few.
_DIMENSIONS = ("letup.guard", "error.type", "http.response.status_code", "letup.breaker")


def instrument(meter_provider: metrics.MeterProvider | None = None) -> None:
    """Starts reporting every guard's events. A second call replaces the first.

    Example:
        >>> instrument()
        >>> uninstrument()

    Args:
        meter_provider: Where metrics go. The default is OpenTelemetry's global provider.
    """
    uninstrument()
    everywhere.append(_Reporter(metrics.get_meter("letup", meter_provider=meter_provider)))


def uninstrument() -> None:
    """Stops the reporting that `instrument` started. Without that, it does nothing."""
    everywhere[:] = [listener for listener in everywhere if not isinstance(listener, _Reporter)]


class _Reporter:
    """An event listener that records metrics, and adds each event to the current span."""

    def __init__(self, meter: metrics.Meter) -> None:
        count, gauge = meter.create_counter, meter.create_gauge
        self.retries = count("letup.retries", "{retry}", "Retries decided on")
        self.give_ups = count("letup.give_ups", "{call}", "Calls that a guard ended")
        self.breaker = count("letup.breaker.changes", "{change}", "Changes of a breaker's state")
        self.store = count("letup.store.changes", "{change}", "Losses and returns of the store")
        self.concurrency = gauge("letup.limit.concurrency", "{attempt}", "Adaptive concurrency")
        self.rate = gauge("letup.limit.rate", "{attempt}/s", "Adaptive rate")
        self.waits = meter.create_histogram(
            "letup.retry.wait",
            "s",
            "Waits before retries",
            explicit_bucket_boundaries_advisory=_WAIT_BOUNDS,
        )

    def __call__(self, event: Event) -> None:
        attributes = _attributes(event)
        trace.get_current_span().add_event(f"letup.{event.kind.replace('-', '_')}", attributes)
        series = {name: attributes[name] for name in _DIMENSIONS if name in attributes}
        match event.kind:
            case "retry":
                self.retries.add(1, series)
                self.waits.record(event.wait or 0, {"letup.guard": event.name})
            case "give-up":
                self.give_ups.add(1, {**series, "letup.reason": str(event.reason)})
            case "breaker":
                self.breaker.add(1, series)
            case "store":
                self.store.add(1, series)
            case "limit":
                # A gauge keeps its last value, so a limit that is removed is reported as 0.
                self.concurrency.set(event.concurrency or 0, series)
                self.rate.set(event.rate or 0, series)


def _attributes(event: Event) -> dict[str, str | int | float]:
    unset = {"kind"} if event.kind in ("retry", "give-up") else {"kind", "attempts", "elapsed"}
    fields = asdict(event)
    # By OpenTelemetry's conventions for HTTP, a failure with no exception has its status as type.
    fields["error"] = event.error or (event.status and str(event.status))
    return {
        _STANDARD_NAMES.get(field, f"letup.{field}"): value
        for field, value in fields.items()
        if value is not None and field not in unset
    }
