PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install lint quick test test-gpu test-oldest test-with demo docs reports bench-field bench bench-probe bench-safety bench-gate bench-hazards bench-cache bench-real-job bench-findings bench-rounds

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

quick: lint
	$(BIN)/python -m pytest -q -n 2 tests/unit

# Tests start hundreds of processes, and under PYTHONDONTWRITEBYTECODE each would compile the source anew.
# Live tests sleep for much of their time, so two workers for each CPU keep two CPUs busy.
# They time real processes, which a busy machine may stall. So a test that fails is run once more, and listed.
test: lint
	$(BIN)/python -m compileall -q loaderdoctor
	$(BIN)/python -m pytest -n 4 --dist loadgroup --reruns 1 -raR

test-gpu: install
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no CUDA device.')"
	$(BIN)/python -m pytest -m gpu tests/live/probe/test_gpu.py

demo: install
	$(BIN)/loaderdoctor demo

docs: install
	$(BIN)/loaderdoctor explain --markdown > docs/findings.md
	$(BIN)/loaderdoctor schema > docs/result.schema.json

# A result lists this machine's top folders, as those that had an overlay. Only the standard ones are kept.
WITHOUT_FOLDERS := sed -i '/"overlaid": \[$$/,/\]/c\    "overlaid": ["/home", "/tmp"],'
REPORTS ?= sample pool mask spawn threads ray_tasks
reports: $(addprefix report-,$(REPORTS))

report-sample: install
	$(BIN)/loaderdoctor demo --out reports/sample
	$(WITHOUT_FOLDERS) reports/sample/result.json
	$(BIN)/python -m tests.browser reports/sample/report.html docs/report.png

report-%: install
	$(if $(filter mask,$*),OMP_PROC_BIND=true) $(BIN)/loaderdoctor sweep --out reports/$* examples/slow/$*.py
	$(WITHOUT_FOLDERS) reports/$*/result.json

# Outside CI: another Python and another torch, in an environment of their own.
TORCH_ONLY := tests/unit $(addprefix tests/live/,probe/test_watching.py probe/test_pools.py verify rules system/test_hangs_and_crashes.py)
test-with:
	$(if $(TORCH),,$(error Name a version: make test-with PYTHON=python3.10 TORCH=2.0.0))
	$(PYTHON) -m venv .venv-$(TORCH)
	.venv-$(TORCH)/bin/python -m pip install --quiet --editable . torch==$(TORCH) pytest pytest-xdist hypothesis $(ALSO)
	.venv-$(TORCH)/bin/python -m pytest -n 2 --no-preload $(TORCH_ONLY)

# Outside CI: the oldest version that pyproject.toml allows of each dependency, on the oldest Python.
# `make test-oldest RAY=2.46.0` takes another Ray. The tests get a network with only loopback in it.
OLDEST_PYTHON ?= python3.10
FLOORS := $(shell sed -n '/^dependencies/,/^dev/s/.*"\([a-z0-9-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml)
OLDEST_TESTS := tests/unit \
	$(addprefix tests/live/probe/test_,watching.py pools.py broken_hooks.py ray.py) $(addprefix tests/live/,rules cli api fix)
# An older pydantic spells the same schema in other words.
OLDEST_TESTS += --deselect tests/unit/record/test_store.py::test_the_published_schema_is_current_and_describes_real_files
LOOPBACK_ONLY := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh

test-oldest:
	$(OLDEST_PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --editable . pytest hypothesis jsonschema pyyaml markdown-it-py \
		$(if $(RAY),$(filter-out ray==%,$(FLOORS)) ray==$(RAY),$(FLOORS))
	$(LOOPBACK_ONLY) .venv-oldest/bin/python -m pytest --no-preload $(OLDEST_TESTS)

# `make bench-field JOB=image_folder` takes one job, and `RESUME=1` keeps the rows of an earlier run.
bench-field: .venv-field/.installed
	$(LOOPBACK_ONLY) .venv-field/bin/python benchmarks/field/run.py $(if $(RESUME),--resume) $(if $(NO_RIVAL),--no-rival) $(JOB)

.venv-field/.installed: pyproject.toml benchmarks/field/requirements.txt
	$(PYTHON) -m venv .venv-field
	.venv-field/bin/python -m pip install --quiet --editable . --requirement benchmarks/field/requirements.txt
	touch $@

# `make bench WORKLOAD=jpeg` runs the search on that one alone.
bench: install
	$(BIN)/python benchmarks/search.py $(WORKLOAD)
	$(if $(WORKLOAD),,$(MAKE) --no-print-directory bench-probe)

bench-probe: install .venv-rivals/.installed
	$(BIN)/python benchmarks/probe_cost.py
	$(BIN)/python benchmarks/other_tools.py .venv-rivals

bench-real-job: install .venv-rivals/.installed
	$(BIN)/python benchmarks/real_job.py .venv-rivals

.venv-rivals/.installed:
	$(PYTHON) -m venv .venv-rivals
	.venv-rivals/bin/python -m pip install --quiet torch loadtune==0.3.0 traceml-ai==0.5.0
	touch $@

bench-safety: install
	$(BIN)/python benchmarks/guard_overhead.py
	$(BIN)/python benchmarks/network_overhead.py
	$(BIN)/python benchmarks/interrupted_sweeps.py

bench-gate: install
	$(BIN)/python benchmarks/gate.py

bench-hazards: install
	$(BIN)/python benchmarks/hazards/mixed.py
	$(BIN)/python benchmarks/hazards/late.py

bench-cache: install
	$(BIN)/python benchmarks/cache_checks.py

bench-findings: install
	$(BIN)/python benchmarks/findings.py

bench-rounds: install
	$(BIN)/python -m pip install --quiet --editable ".[rounds]"
	$(BIN)/python benchmarks/public_reports.py
