PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q -n auto --dist worksteal
OTHER_TARGETS := from rushlight.codegen.targets import *; print(*(each.name for each in runnable_targets()[1:]))

.PHONY: demo test test-targets test-torch test-large test-large-quick lint bench

demo: .venv/installed
	$(BIN)/python examples/char_gpt.py

test: .venv/installed-test
	$(PYTEST)

test-targets: .venv/installed-test
	$(PYTEST) --also-compile-for neon
	for name in $$($(BIN)/python -c "$(OTHER_TARGETS)"); do RUSHLIGHT_ISA=$$name $(PYTEST) -m kernels || exit; done

test-torch: .venv/installed-test .venv/installed-torch
	$(PYTEST) tests/against_torch

test-large: .venv/installed
	PYTHONPATH=tests $(BIN)/python -m large --record

test-large-quick: .venv/installed
	PYTHONPATH=tests $(BIN)/python -m large --quick

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tools/write_stubs.py --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-torch
	for name in startup matmul sequence_layers convolution operators graphs loading models; do $(BIN)/python benchmarks/$$name.py || exit; done

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/installed-torch: .venv/installed
	$(BIN)/python -m pip install -q torch==2.13.0 expecttest
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
