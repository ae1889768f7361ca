PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet

# Tests start the command hundreds of times, and it should be compiled only once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint docs wheel bench mutate fuzz soak kills windows firefox pins

demo: .venv/run.installed
	$(BIN)/letup demo

# Many tests wait for a real server, so four processes suit even two cores. The tests of deadlocks
# run apart: they search the process's objects, of which the whole suite has too many.
DEADLOCKS := tests/runtime/test_deadlocks.py tests/http/conformance/test_held_slots.py
test: .venv/dev.installed
	$(BIN)/python -m pytest --numprocesses 4 --dist worksteal $(DEADLOCKS)
	$(BIN)/python -m pytest --numprocesses 4 --dist worksteal $(DEADLOCKS:%=--ignore %)

# For the edit loop. tests/quick.py says which other tests it leaves out.
quick: .venv/dev.installed
	$(BIN)/python -m pytest --numprocesses 4 --dist worksteal -q -rfE \
	  -p tests.quick -m "not slow and not hypothesis"

lint: .venv/dev.installed node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# Builds the manual into site/, and fails on a broken link.
docs: .venv/docs.installed
	rm -rf site
	$(BIN)/python -m docs.site site

# Builds dist/, installs the wheel into an empty environment, and runs the commands from there.
wheel: .venv/dev.installed
	rm -rf dist
	$(BIN)/python -m build --no-isolation >/dev/null
	$(BIN)/python -m checks.install dist/*.whl

# ONLY="calls fetch" runs some of the benchmarks.
bench: .venv/dev.installed .venv/bench.installed benchmarks/frameworks/node_modules/.package-lock.json
	$(BIN)/python -m benchmarks $(ONLY)

mutate: .venv/dev.installed .venv/probe.installed
	$(BIN)/python -m checks.mutate

SECONDS ?= 180
fuzz: .venv/dev.installed .venv/probe.installed
	for target in $$(grep -l __main__ fuzz/*.py); do \
	  $(BIN)/python -m fuzz.$$(basename $$target .py) -max_total_time=$(SECONDS) || exit; \
	done

soak: .venv/dev.installed
	$(BIN)/python -m checks.soak

# Needs Linux: it mounts a small disk, in a namespace of its own. ONLY=jobs runs one part.
kills: .venv/dev.installed
	unshare --map-root-user --mount $(BIN)/python -m checks.kills $(ONLY)

# Needs Wine and micromamba.
windows: .venv/dev.installed
	$(BIN)/python -m checks.windows

# The pages' tests again, in Debian's firefox-esr.
firefox: .venv/dev.installed
	LETUP_BROWSER=firefox LETUP_REQUIRE_PROGRAMS=1 $(BIN)/python -m pytest tests/web tests/simulation/test_report.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(PIP) install --constraint pins/dev.txt uv

.venv/%.installed: pins/%.txt pyproject.toml | $(BIN)/python
	$(PIP) install --no-compile --requirement $<
	$(PIP) install --no-deps --no-build-isolation --editable .
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --silent

benchmarks/frameworks/node_modules/.package-lock.json: benchmarks/frameworks/package-lock.json
	npm ci --silent --ignore-scripts --prefix benchmarks/frameworks

# It moves no pin that still fits, unless UPGRADE=--upgrade is given.
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11.3 --no-header --no-annotate $(UPGRADE)
pins: $(BIN)/uv
	$(COMPILE) pyproject.toml --all-extras --group dev --output-file pins/dev.txt
	for group in bench docs probe; do \
	  $(COMPILE) pyproject.toml --group build --group $$group --constraint pins/dev.txt --output-file pins/$$group.txt; \
	done
	$(COMPILE) pyproject.toml --group build --constraint pins/dev.txt --output-file pins/run.txt
