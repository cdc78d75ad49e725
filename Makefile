PYTHON ?= python3
PORT ?= 8050
BIN := .venv/bin

.PHONY: setup run lint test

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[ops,dev]'
	touch $@

# A broken kernel is something to look at, so the dashboard starts whatever the measuring found.
run: setup
	-$(BIN)/kernelwatch run --runner local
	$(BIN)/kernelwatch serve --port $(PORT)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal
