"""Lists what users may rely on. `python -m tests.package.surface` rewrites surface.txt."""

import dataclasses
import inspect
import json
import tempfile
from importlib import import_module
from pathlib import Path

import click

import letup
from letup.cli.main import application
from tests.rig import programs
from tests.rig.nginx import nginx
from tests.rig.redis import redis_server
from tests.rig.scripted import reply, scripted

LISTED = Path(__file__).parents[2] / "surface.txt"
PREAMBLE = """\
letup's public surface. What is listed here keeps working in every later release; all else is
private. A test holds this file to the code. After an addition: python -m tests.package.surface
"""
MODULES = [
    *("letup", "letup.testing", "letup.fetch", "letup.send", "letup.otel", "letup.http"),
    *("letup.idempotency", "letup.jobs"),
    *(f"letup.http.{client}" for client in ("aiohttp", "httpx", "httpx2", "requests")),
]
PROTOCOLS = {f"__{name}__" for name in ("call", "enter", "aenter")}
ONLY = {"VirtualClock": {"advance", "asleep", "now", "sleep", "waits"}}
"""A class whose other members serve the runtime."""
NEVER_MADE_BY_USERS = {"Attempt", "PolicyError", "VirtualClock"}


def signature(fn):
    """Without annotations, which print differently from one Python to the next."""
    found = inspect.signature(fn)
    parameters = [
        p.replace(
            annotation=p.empty,
            default=sorted(p.default) if isinstance(p.default, frozenset) else p.default,
        )
        for p in found.parameters.values()
        if p.name not in ("self", "unknown", "_")
    ]
    return str(inspect.Signature(parameters))


def members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("letup.")]
    foreign = {key for base in kind.__mro__ if base not in ours for key in vars(base)}
    names = {key for base in ours for key in [*vars(base), *inspect.get_annotations(base)]}
    for key in sorted(ONLY.get(name) or names - foreign):
        if not key.startswith("_") or key in PROTOCOLS:
            member = getattr(kind, key, None)
            yield f"    .{key}{signature(member) if inspect.isroutine(member) else ''}"


def python():
    for module in map(import_module, MODULES):
        for name in sorted(module.__all__):
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            if not inspect.isclass(thing):
                yield path + signature(thing)
            elif thing.__name__ != name:
                yield f"{path} = {thing.__name__}"
            else:
                made = "" if name in NEVER_MADE_BY_USERS else signature(thing.__init__)
                is_record = dataclasses.is_dataclass(thing) and thing.__dataclass_params__.init
                yield path + ("" if is_record and name != "Classifier" else made)
                yield from members(name, thing)


def commands():
    root = application()
    for name, command in [("", root), *root.commands.items()]:
        yield f"letup {name}".strip()
        for p in command.params:
            forms = p.opts + p.secondary_opts if isinstance(p, click.Option) else [p.metavar]
            yield "    " + " ".join(forms) + (f" ${p.envvar}" if p.envvar else "")


def keys(data, path=""):
    if isinstance(data, list):
        return {key for item in data for key in keys(item, f"{path}[]")}
    if not isinstance(data, dict):
        return {path[1:]}
    # A policy's keys are its settings, which are listed above.
    inner = {key: None if key == "policy" else value for key, value in data.items()}
    return {key for name, value in inner.items() for key in keys(value, f"{path}.{name}")}


def listing(title, *results):
    return [title, *(f"    {key}" for key in sorted(set().union(*map(keys, results))))]


def printed(command, *arguments):
    return json.loads(programs.letup(*command.split(), *arguments, "--json").stdout)


def json_keys():
    everything = "--outage 9 --retry-after 1 --latency 1 --jitter none --deadline 99"
    yield from listing("letup plan", printed(f"plan {everything}"), printed("plan --code toml"))
    yield from listing("letup tune", printed("tune --outage 1 --within 20"))
    for scenario, size in {
        "herd": {"clients": 20},
        "outage": {"traffic": 20},
        "layers": {"traffic": 20},
        "limit": {"clients": 20},
        "contention": {"clients": 5, "runs": 1},
    }.items():
        yield from listing(f"letup simulate {scenario}", letup.simulate(scenario, **size))


def json_keys_with_servers():
    with nginx(files=1) as site, redis_server() as store, tempfile.TemporaryDirectory() as folder:
        report, urls = Path(folder, "report.jsonl"), [*site.urls("open"), f"{site.url}/missing"]
        yield from listing("letup fetch", printed("fetch", *urls, "-o", folder, "--report", report))
        yield from listing(
            "letup fetch --report", *map(json.loads, report.read_text().splitlines())
        )
        letup.Guard(on=OSError, name="api", store=store.url, concurrency=1).call(int)
        yield from listing("letup status", printed("status --store", store.url))


def json_keys_of_send():
    steps = reply(200, body=b"\xff"), reply(500, body=b"\xff")
    with scripted(*steps) as server, tempfile.TemporaryDirectory() as folder:
        requests, results = Path(folder, "requests.jsonl"), Path(folder, "results.jsonl")
        requests.write_text('{"custom_id": "a", "body": {}}\n' * 2)
        figures = printed("send", requests, "-o", results, "--url", server.url)
        yield from listing("letup send", figures)
        yield from listing("letup send -o", *map(json.loads, results.read_text().splitlines()))


def json_keys_of_jobs():
    with tempfile.TemporaryDirectory() as folder, letup.jobs.Queue(Path(folder, "q.db")) as queue:
        queue.put(None)
        actions = ([], ["--retry"], ["--purge"])
        results = [printed("jobs --state waiting", Path(folder, "q.db"), *it) for it in actions]
        yield from listing("letup jobs", *results)


SECTIONS = {
    "Python": python,
    "Commands": commands,
    "JSON keys of plans and simulations": json_keys,
    "JSON keys of downloads and stores": json_keys_with_servers,
    "JSON keys of job queues": json_keys_of_jobs,
    "JSON keys of request batches": json_keys_of_send,
}


def section(title):
    return "\n".join([f"\n# {title}\n", *SECTIONS[title](), ""])


if __name__ == "__main__":
    LISTED.write_text(PREAMBLE + "".join(map(section, SECTIONS)), encoding="utf-8")
