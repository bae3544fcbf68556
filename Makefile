PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/python examples/char_gpt.py

test: .venv/installed-test
	$(BIN)/python -m pytest -q -n auto --dist loadfile

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tools/write_stubs.py --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-torch
	for name in startup matmul convolution operators; do $(BIN)/python benchmarks/$$name.py || exit; done

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-torch: .venv/installed
	$(BIN)/python -m pip install -q torch==2.13.0 expecttest
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
