PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-systemd test-pythons coverage check bench binary

demo: $(VENV)/installed
	$(BIN)/python examples/demo.py

test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses 4 --dist worksteal

# These two are too slow for CI. docs/reliability.md says what they need.
test-systemd: $(VENV)/installed-dev
	$(BIN)/pytest --verbose tests/platforms/test_systemd.py

test-pythons: $(VENV)/installed-dev
	$(BIN)/pytest --verbose tests/platforms/test_pythons.py

# Far slower than `test`, so CI leaves it out. TESTS=tests/cli picks tests.
coverage: $(VENV)/installed-dev
	rm -rf build/coverage
	$(BIN)/coverage run -m pytest --numprocesses 4 --dist worksteal $(TESTS); status=$$?; \
	$(BIN)/coverage combine --quiet && $(BIN)/coverage html && $(BIN)/coverage report && exit $$status

check: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ONLY="intake latency" picks benchmarks, and ONLY=targets the main ones. ARCHON=/path/to/archon
# adds Archon as a peer, and BEFORE=/path/to/archon an older release of this program.
bench: $(VENV)/installed-dev build/dbos/installed
	$(BIN)/python -m tests.benchmarks --dbos build/dbos/bin/python \
		$(if $(ARCHON),--archon $(ARCHON)) $(if $(BEFORE),--before $(BEFORE)) $(ONLY)

binary: $(VENV)/installed-dev
	$(BIN)/python packaging/build.py

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint packaging/constraints.txt --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --constraint packaging/constraints.txt --editable '.[dev]'
	touch $@

# A peer in the benchmarks. It has an environment of its own, so it changes none of our libraries.
build/dbos/installed:
	$(PYTHON) -m venv build/dbos
	build/dbos/bin/pip install --quiet dbos==3.9.0
	touch $@
