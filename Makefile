# Each target sets up what it needs in .venv. Needs Python 3.11 or later: `make PYTHON=python3.12` picks one.
PYTHON ?= python3
RECIPE ?= recipes/gemma4-mtp.yaml
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: render test check test-real test-long

render: .venv/core.installed
	$(BIN)/specrecipe render $(RECIPE)

test: .venv/test.installed
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 tests/quick

check: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-real: .venv/dev.installed
	$(BIN)/pytest --quiet --durations 10 --numprocesses 2 --dist loadgroup tests/slow tests/real

test-long: .venv/dev.installed
	$(BIN)/pytest --verbose --durations 10 --numprocesses 2 --dist worksteal tests/long

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --no-compile --editable .
	@touch $@

.venv/test.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[test]'
	@touch $@

# The distiller's tests run on the torch release that its benchmarks were measured with.
.venv/dev.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[dev,distill]' torch==2.13.0
	@touch $@
