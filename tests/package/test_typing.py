import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from tests.rig.programs import program


def test_guarded_functions_keep_their_types_and_wrong_calls_are_flagged():
    usage = Path(__file__).with_name("typed_usage.py")
    command = [sys.executable, "-m", "mypy", usage]  # with the settings and cache of `make lint`
    done = subprocess.run(command, capture_output=True, text=True, cwd=usage.parents[2])
    assert done.returncode == 0, done.stdout


def test_pyright_accepts_the_same_code_and_the_celery_example():
    root = Path(__file__).parents[2]
    sources = [Path(__file__).with_name("typed_usage.py"), root / "examples" / "celery_quota.py"]
    pyright = [program("node"), files("pyright") / "dist" / "index.js"]
    command = [*pyright, "--pythonpath", sys.executable, *sources]
    done = subprocess.run(command, capture_output=True, text=True, cwd=root)
    assert done.returncode == 0, done.stdout
