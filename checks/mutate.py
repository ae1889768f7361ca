"""Mutation tests of core/. It lists the survivors, and fails if under 95% are killed.

The adaptive limit's models are left out, and its guarantees are not: see pyproject.toml.
`mutmut show NAME` shows what a survivor changed.
"""

import shutil
import subprocess
import sys
from collections import Counter

NEEDED = 0.95
MUTMUT = [sys.executable, "-m", "mutmut"]

shutil.rmtree("mutants", ignore_errors=True)
subprocess.run([*MUTMUT, "run"], check=True, stdout=subprocess.DEVNULL)
lines = subprocess.check_output([*MUTMUT, "results", "--all", "true"], text=True).splitlines()
results = dict(line.strip().split(": ") for line in lines if line.strip())
counts = Counter(results.values())
killed = counts["killed"] + counts["timeout"]
for name, result in results.items():
    if result not in ("killed", "timeout"):
        print(f"{name}: {result}")
print(f"killed {killed} of {len(results)} mutants, {killed / len(results):.1%}: {dict(counts)}")
sys.exit(killed < NEEDED * len(results))
