PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find rust/core rust/bindings -type f)

.PHONY: demo test test-python lint bench fuzz

demo: $(VENV)/built
	$(BIN)/ferroshap demo

test: test-python
	cargo test -p ferroshap-core

test-python: $(VENV)/built $(VENV)/group-test $(VENV)/group-steps
	$(BIN)/pytest

lint: $(VENV)/built $(VENV)/group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml ferroshap.core
	cargo fmt --all --check
	cargo fmt --manifest-path rust/fuzz/Cargo.toml --check
	PYO3_PYTHON=$(BIN)/python cargo clippy --workspace --all-targets -- -D warnings
	cargo clippy --manifest-path rust/fuzz/Cargo.toml --target-dir target -- -D warnings

# ONLY names some of the suites, such as ONLY=trees.
bench:
	$(MAKE) VENV=.venv-bench .venv-bench/built .venv-bench/group-bench
	.venv-bench/bin/python benchmarks/run.py $(ONLY)

# Needs cargo-fuzz. CORPUS is a folder with a few small model files to start from.
fuzz:
	cargo fuzz run --fuzz-dir rust/fuzz -s none -O -a models $(CORPUS) -- -max_total_time=600 -malloc_limit_mb=512

$(VENV)/bin/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/built: $(SOURCES) | $(VENV)/bin/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --reinstall-package ferroshap --editable .
	touch $@

$(VENV)/group-%: pyproject.toml | $(VENV)/bin/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --group $*
	touch $@
