"""`python -m checks.kills [NAME] [--kills N]`. `make kills` gives it the right to mount a disk."""

import argparse

from checks.kills import jobs, send

CHECKS = {"jobs": jobs, "send": send}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", nargs="?", choices=CHECKS)
parser.add_argument("--kills", type=int, default=1000)
arguments = parser.parse_args()
for name in [arguments.name] if arguments.name else CHECKS:
    print(f"{name}, full disk:", CHECKS[name].check_full_disk(), flush=True)
    print(f"{name}, {arguments.kills:,} kills:", CHECKS[name].check_kills(arguments.kills))
