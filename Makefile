PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-systemd test-pythons coverage check bench binary

demo: $(VENV)/installed
	$(BIN)/python examples/demo.py

test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal

# These two are too slow for CI. docs/reliability.md says what they need.
test-systemd: $(VENV)/installed-dev
	$(BIN)/pytest --verbose tests/platforms/test_systemd.py

test-pythons: $(VENV)/installed-dev
	$(BIN)/pytest --verbose tests/platforms/test_pythons.py

# Far slower than `test`, so CI leaves it out. TESTS=tests/cli picks tests.
coverage: $(VENV)/installed-dev
	rm -rf build/coverage
	$(BIN)/coverage run -m pytest --numprocesses 3 --dist worksteal $(TESTS); status=$$?; \
	$(BIN)/coverage combine --quiet && $(BIN)/coverage html && $(BIN)/coverage report && exit $$status

check: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ONLY="intake latency" picks benchmarks; ARCHON=/path/to/archon adds Archon as a peer.
bench: $(VENV)/installed-dev
	$(BIN)/python -m tests.benchmarks $(if $(ARCHON),--archon $(ARCHON)) $(ONLY)

binary: $(VENV)/installed-dev
	$(BIN)/python packaging/build.py

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint packaging/constraints.txt --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --constraint packaging/constraints.txt --editable '.[dev]'
	touch $@
