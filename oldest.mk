# Outside CI: the oldest version that pyproject.toml allows of each dependency, on the oldest Python.
# `make test-oldest RAY=2.46.0` takes another Ray. The tests get a network with only loopback in it.
OLDEST_PYTHON ?= python3.10
FLOORS := $(shell sed -n '/^dependencies/,/^dev/s/.*"\([a-z0-9-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml)
OLDEST_TESTS := tests/unit \
	$(addprefix tests/live/test_,watching.py pools.py broken_hooks.py inside.py commands.py api.py patch.py ray.py)
# An older pydantic spells the same schema in other words.
OLDEST_TESTS += --deselect tests/unit/test_store.py::test_the_published_schema_is_current_and_describes_real_files
LOOPBACK_ONLY := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh

.PHONY: test-oldest
test-oldest:
	$(OLDEST_PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --editable . pytest hypothesis jsonschema pyyaml markdown-it-py \
		$(if $(RAY),$(filter-out ray==%,$(FLOORS)) ray==$(RAY),$(FLOORS))
	$(LOOPBACK_ONLY) .venv-oldest/bin/python -m pytest $(OLDEST_TESTS)
