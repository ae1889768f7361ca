import subprocess
import sys

import pytest

import letup


def loaded_by(code):
    script = f"import sys; before = set(sys.modules); {code}; print(*set(sys.modules) - before)"
    names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    return {name.partition(".")[0] for name in names}


def test_guarding_a_call_loads_neither_another_package_nor_asyncio():
    loaded = loaded_by("import letup; letup.Guard(on=OSError, rate=9, timeout=1).call(int)")
    assert loaded - sys.stdlib_module_names == {"letup"}
    assert not loaded & {"asyncio", "logging"}


def test_a_guard_with_retries_only_does_not_load_the_limits():
    code = "import letup; letup.Guard(on=OSError).call(int)"
    script = f"import sys; {code}; sys.exit('letup.core.limits.admission' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_planning_simulating_and_classifying_need_the_standard_library_alone():
    code = "from letup import *; import letup.http, letup.testing; plan(Policy())"
    assert loaded_by(code) - sys.stdlib_module_names == {"letup"}


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'Semaphore'"):
        _ = letup.Semaphore
