import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from textwrap import dedent

import pytest

PRELUDE = '''
import json, os, pickle, sys, threading, time
import letup

def hourly(amount=10, **more):
    return letup.Guard(on=OSError, quotas={"requests": f"{amount}/h"}, deadline=60, **more)

def spend(guard, most=100):
    """Makes calls until the quota is spent, and returns how many there were."""
    for made in range(most):
        try:
            guard.call(int)
        except letup.DeadlineExceeded:
            return made
    return most

def failure(function, *args):
    try:
        function(*args)
    except Exception as error:
        return f"{type(error).__name__}: {error}"

def forked(function, *args):
    """Starts a child, and gives a function that waits for its result."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, json.dumps(function(*args)).encode())
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(0)
    os.close(writer)
    def result():
        with open(reader) as pipe:
            return (json.load(pipe), os.waitpid(child, 0))[0]
    return result

def report(*values):
    print(json.dumps(values), flush=True)
'''


class Scripts:
    """Runs scripts in a folder of their own, with an empty temporary folder."""

    def __init__(self, folder, temp):
        self.folder, self.temp = folder, temp
        paths = [str(Path(it).absolute()) for it in sys.path]
        self.environment = {**os.environ, "TMPDIR": str(self.temp)}
        self.environment |= {"PYTHONPATH": os.pathsep.join(paths), "PYTHONHASHSEED": "random"}
        self._count = 0

    def write(self, name, text):
        (self.folder / name).write_text(PRELUDE + dedent(text))

    def start(self, text, *arguments):
        self._count += 1
        self.write(name := f"script_{self._count}.py", text)
        command = [sys.executable, "-W", "ignore::DeprecationWarning", name, *arguments]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **pipes)

    def __call__(self, text, *arguments):
        """Returns what the script reports. It must say nothing else."""
        with self.start(text, *arguments) as process:
            try:
                output, errors = process.communicate(timeout=100)
            finally:
                process.kill()
        assert errors == ""
        return json.loads(output)

    def left(self):
        """The names of what letup has left in the temporary folder."""
        return [it.name for it in self.temp.glob("letup*")]


@pytest.fixture
def script(tmp_path):
    with tempfile.TemporaryDirectory() as temp:  # a socket's path in `tmp_path` would be too long
        yield Scripts(tmp_path, Path(temp))
