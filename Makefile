PYTHON ?= python3
BIN := .venv/bin
STUDY ?= config.yaml
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: install run test test-slow lint docs lower-bounds bench bench-gpu setup

install: .venv/installed

run: install
	$(BIN)/netsize run $(STUDY)

test: setup
	$(BIN)/pytest --numprocesses auto --dist worksteal -m "not slow"

test-slow: setup
	$(BIN)/pytest --numprocesses auto --dist worksteal -m slow

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakemake --lint
	$(BIN)/python scripts/generate_reference.py --check
	$(BIN)/mkdocs build --strict

docs: setup
	$(BIN)/python scripts/generate_reference.py
	$(BIN)/mkdocs build --strict

lower-bounds: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/lower-bounds

bench: setup
	$(INSTALL) '.[bench]'
	$(BIN)/python -m benchmarks

# On a GPU machine, with whatever Python is there. docs/cluster.md lists what it needs.
bench-gpu:
	PYTHONPATH="src$${PYTHONPATH:+:$$PYTHONPATH}" $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu

# For development. torch is a reference in the tests, and is most of this download.
setup: .venv/installed-dev

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) '.[dev,torch]'
	touch $@
