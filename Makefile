# Every target sets up what it needs. It takes only Python 3.10+ and make.
#
#   make demo                       run the examples on a real Airflow and the emulator (ARGS=--ui for the web UI)
#   make test                       lint, then every test (ARGS goes to pytest)
#   make test-quick                 the tests that need no scheduler and are not slow
#   make chaos                      a backfill on PostgreSQL under faults and kills (SEED=1 DAYS=60)
#   make bench                      measure waits and imports beside the Google provider (ARGS=--quick)
#   make lint                       ruff and mypy
#   make constraints                pin what pyproject.toml asks for (ARGS=--upgrade moves the pins)
#
# AIRFLOW picks the version. Each has its own constraints file and virtual environment.

AIRFLOW ?= 3.3
PYTHON ?= python3
SEED ?= 1
DAYS ?= 60

CONSTRAINTS := constraints/airflow-$(AIRFLOW).txt
VENV := .venv-$(AIRFLOW)
BIN := $(VENV)/bin
UV := .venv-uv/bin/uv
PYTEST := $(BIN)/pytest --numprocesses=2

# Few of the installed modules are ever imported, so they are compiled on first use, and that is kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick chaos bench lint constraints

demo: $(VENV)/installed
	$(BIN)/dataflow-provider demo $(ARGS)

test: lint
	$(PYTEST) $(ARGS)

test-quick: $(VENV)/installed
	$(PYTEST) -m "not stack and not slow" $(ARGS)

chaos: $(VENV)/installed
	$(UV) pip install --quiet --python $(VENV) --constraints $(CONSTRAINTS) --group chaos
	$(BIN)/python -m tests.chaos --seed $(SEED) --days $(DAYS) $(ARGS)

# In an environment of its own, so that the tests go on running without the Beam provider.
bench: | $(UV)
	$(UV) venv --quiet --allow-existing --python .venv-uv/bin/python $(VENV)-bench
	$(UV) pip install --quiet --python $(VENV)-bench --constraints $(CONSTRAINTS) --editable ".[demo]" --group bench
	$(VENV)-bench/bin/python -m benchmarks $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

constraints: | $(UV)
	$(UV) pip compile --quiet pyproject.toml constraints/airflow-$(AIRFLOW).in --all-extras \
		--group dev --group chaos --group bench \
		--universal --python-version 3.10 --no-header --no-annotate --output-file $(CONSTRAINTS) $(ARGS)

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv==0.14.0

$(VENV)/installed: pyproject.toml $(CONSTRAINTS) | $(UV)
	@echo "Installing Airflow $(AIRFLOW) and the provider into $(VENV)"
	$(UV) venv --quiet --allow-existing --python .venv-uv/bin/python $(VENV)
	$(UV) pip install --quiet --python $(VENV) --constraints $(CONSTRAINTS) --editable ".[demo]" --group dev
	touch $@
