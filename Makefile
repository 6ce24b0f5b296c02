PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-tools test-windows lint

run: .venv/installed-server
	$(BIN)/gpuboard start

test:
	$(MAKE) --jobs 2 lint test-tools
	$(BIN)/pytest --numprocesses 2

test-tools:
	scripts/install-test-tools.sh

test-windows: .venv/installed-dev
	scripts/test-windows.sh

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 agent app/gpuboard/cli/start.py
	$(BIN)/lint-imports

.venv/installed-%: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
