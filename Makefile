PYTHON ?= python3
BIN := .venv/bin
OLDEST_AND_NEWEST := 3.11 3.15
PYTEST := $(BIN)/python -m pytest -q -n auto --dist worksteal
ECOSYSTEM := .venv/ecosystem
ECOSYSTEM_PYTHON := REFERENCE_PATH=$(CURDIR)/$(ECOSYSTEM)/reference $(ECOSYSTEM)/bin/python
AARCH64 := .venv/aarch64
AARCH64_PYTHON := PYTHONPATH=$(CURDIR)/src $(CURDIR)/$(AARCH64)/bin/python
# Where nothing can be installed, name a Python that has all that the tests need: make test-gpu GPU_PYTHON=python3
GPU_PYTHON := $(BIN)/python
GPU_TESTS := $(addprefix tests/,autograd compile cuda distributions func geometric nn npx ops optim)
OTHER_TARGETS := from rushlight.codegen.targets import *; best, *rest = runnable_targets(); \
	print(*(each.name for each in rest if each.vector_bytes != best.vector_bytes))

.PHONY: demo docs test test-targets test-torch test-large test-large-quick test-ecosystem test-ecosystem-quick lint
.PHONY: test-emulated test-gpu test-extensions bench bench-ecosystem dist test-aarch64 test-aarch64-quick

demo: .venv/installed
	$(BIN)/python examples/char_gpt.py

test: .venv/installed-test
	$(PYTEST)

test-targets: .venv/installed-test
	for name in $$($(BIN)/python -c "$(OTHER_TARGETS)"); do RUSHLIGHT_ISA=$$name $(PYTEST) -m kernels || exit; done

test-torch: .venv/installed-test .venv/installed-torch
	$(PYTEST) tests/against_torch
	$(BIN)/python tools/golden_losses.py

test-aarch64: $(AARCH64)/installed
	$(AARCH64_PYTHON) -m pytest -q -m kernels tests/codegen tests/geometric tests/nn tests/ops
	$(AARCH64_PYTHON) -m pytest -q tests/engine

test-aarch64-quick: $(AARCH64)/installed
	$(AARCH64_PYTHON) -m pytest -q tests/engine/test_language.py tests/engine/test_values.py
	OMP_NUM_THREADS=3 $(AARCH64_PYTHON) -m rushlight tools/golden_losses.py

test-emulated: .venv/installed-test .venv/installed-emulator
	tools/install-compiler $(BIN)/python
	$(PYTEST) --gpu emulated --assemble $(GPU_TESTS)

test-gpu: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),.venv/installed-test .venv/installed-cuda .venv/installed-torch)
	PYTHONPATH=src:$$PYTHONPATH $(GPU_PYTHON) -m pytest -q -n 4 --gpu real $(GPU_TESTS)
	PYTHONPATH=src:$$PYTHONPATH $(GPU_PYTHON) benchmarks/gpu.py

test-extensions: .venv/installed-test .venv/installed-extensions
	tools/install-compiler $(BIN)/python
	$(BIN)/python -m pytest -q tests/extensions

test-large: .venv/installed
	PYTHONPATH=tests $(BIN)/python -m large --record

test-large-quick: .venv/installed
	PYTHONPATH=tests $(BIN)/python -m large --quick

test-ecosystem: $(ECOSYSTEM)/installed
	$(ECOSYSTEM_PYTHON) -m pytest -q tests/ecosystem

test-ecosystem-quick: $(ECOSYSTEM)/installed
	$(ECOSYSTEM_PYTHON) -m pytest -q tests/ecosystem -k quick

bench-ecosystem: $(ECOSYSTEM)/installed
	$(ECOSYSTEM_PYTHON) benchmarks/libraries.py

docs: .venv/installed-docs
	$(PYTEST) tests/test_docs.py -k code_blocks
	$(BIN)/python -m sphinx -q --fail-on-warning --fresh-env --jobs auto --doctree-dir build/doctrees docs build/manual

dist: docs .venv/installed-dist
	rm -rf dist
	$(BIN)/python -m build --quiet
	cp -R build/manual dist/manual
	tools/check-dist $(OLDEST_AND_NEWEST)

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tools/write_stubs.py --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-torch .venv/installed-vision .venv/installed-distributed
	for name in startup matmul sequence_layers convolution operators graphs loading distributed checkpointing models compiling memory; do $(BIN)/python benchmarks/$$name.py || exit; done

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/installed-torch: .venv/installed
	$(BIN)/python -m pip install -q torch==2.13.0 expecttest
	touch $@

# An environment without PyTorch, which lies in a folder beside it. So what needs it comes without dependencies.
$(ECOSYSTEM)/installed: pyproject.toml Makefile
	$(PYTHON) -m venv $(ECOSYSTEM)
	$(ECOSYSTEM)/bin/python -m pip install -q -e ".[vision,scipy,distributed]" pytest -r tests/ecosystem/requirements.txt
	$(ECOSYSTEM)/bin/python -m pip install -q --no-deps timm==1.0.32 accelerate==1.16.0
	$(ECOSYSTEM)/bin/python -m pip install -q --upgrade --target $(ECOSYSTEM)/reference torch==2.13.0
	$(ECOSYSTEM)/bin/python -m pip install -q --upgrade --target $(ECOSYSTEM)/reference-vision --no-deps torchvision==0.28.0
	$(ECOSYSTEM)/bin/python -m compileall -q src
	touch $@

$(AARCH64)/installed: tools/install-aarch64 .venv/installed
	tools/install-aarch64 $(AARCH64) $(BIN)/python . hypothesis mpmath pytest scipy
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
