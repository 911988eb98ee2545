PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install lint test test-with demo docs bench

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/python -m pytest -n 2

demo: install
	$(BIN)/loaderdoctor demo

docs: install
	$(BIN)/loaderdoctor explain --markdown > docs/findings.md

# Outside CI: another Python and another torch, in an environment of their own.
TORCH_ONLY := tests/unit $(addprefix tests/live/test_,watching.py pools.py data_check.py inside.py hangs_and_crashes.py)
test-with:
	$(if $(TORCH),,$(error Name a version: make test-with PYTHON=python3.10 TORCH=2.0.0))
	$(PYTHON) -m venv .venv-$(TORCH)
	.venv-$(TORCH)/bin/python -m pip install --quiet --editable . torch==$(TORCH) pytest pytest-xdist hypothesis $(ALSO)
	.venv-$(TORCH)/bin/python -m pytest -n 2 $(TORCH_ONLY)

bench: install
	$(BIN)/python benchmarks/guard_overhead.py
	$(BIN)/python benchmarks/interrupted_sweeps.py
	$(BIN)/python benchmarks/findings.py
