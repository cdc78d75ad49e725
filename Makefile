PYTHON ?= python3
PORT ?= 8050
BIN := .venv/bin

.PHONY: setup run style types lint pytest test

setup: .venv/installed

# A recent pip resolves twice as fast. It would compile on one core, and the libraries' own tests too.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv --upgrade-deps .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[ops,dev]'
	-$(BIN)/python -m compileall -qq -j 0 -x '/(tests|testing/_internal)/' .venv/lib kernels benchmarks dashboard
	touch $@

# A broken kernel is something to look at, so the dashboard starts whatever the measuring found.
run: setup
	-$(BIN)/kernelwatch run --runner local
	$(BIN)/kernelwatch serve --port $(PORT)

style: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports

types: setup
	nice $(BIN)/mypy

lint: style types

pytest: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

# mypy fills the time in which tests wait.
test: style
	$(MAKE) --jobs 2 types pytest
