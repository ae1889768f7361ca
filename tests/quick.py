"""The plugin of `make quick`, which chooses tests with no list to keep up.

It runs a few cases of each parametrized test, and skips a test as it imports an SDK or starts a
program. A server that a fixture shares among many tests, such as Redis or nginx, may still start.
"""

import subprocess
import sys
from collections import defaultdict
from random import Random

import pytest

MOST_CASES = 6
SLOW_TO_LOAD = {"anthropic", "botocore", "celery", "grpc", "openai", "playwright", "stripe"}
START = subprocess.Popen.__init__


class NoSdks:
    def find_spec(self, name, *_):
        if name in SLOW_TO_LOAD:
            pytest.skip(f"imports {name}", allow_module_level=True)


def pytest_configure():
    sys.meta_path.insert(0, NoSdks())


def pytest_collection_modifyitems(items):
    cases, kept = defaultdict(list), set()
    for item in items:
        cases[item.nodeid.partition("[")[0]].append(item)
    for test, every in cases.items():
        kept.update(Random(test).sample(every, min(len(every), MOST_CASES)))
    items[:] = [item for item in items if item in kept]


def without_programs(but_servers=False):
    """The body of a hook wrapper, within which starting a program skips the test."""

    def start_or_skip(process, args, *more, **options):
        if not but_servers or args[0] == sys.executable:
            pytest.skip("starts a program")
        START(process, args, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess.Popen, "__init__", start_or_skip)
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef):
    return (yield from without_programs(but_servers=fixturedef.scope != "function"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from without_programs())
