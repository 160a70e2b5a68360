PYTHON ?= python3
BIN := .venv/bin
EXTRAS := features embeddings rank tune postgres spark
PARALLEL := --numprocesses=auto --dist=worksteal

# Tests start many processes, and without its bytecode each would parse the whole package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-slow lint docs figures targets installed oldest

demo: .venv/.core
	$(BIN)/palate demo

test: .venv/.test
	$(BIN)/pytest $(PARALLEL) -m 'not slow'

test-all: test test-slow installed

test-slow: .venv/.dev
	$(BIN)/pytest $(PARALLEL) -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/python -m mkdocs build --strict

figures: .venv/.dev .venv/.peers build/tifu
	$(BIN)/python -m benchmarks

targets: .venv/.test
	$(BIN)/pytest $(PARALLEL) benchmarks/test_targets.py

installed: .venv/.dev
	bash tests/release/installed.sh

# The tests, with the oldest version that pyproject.toml allows of each dependency and extra.
oldest: .venv/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/oldest
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --no-deps $(EXTRAS:%=--extra %) pyproject.toml >build/oldest.txt
	$(BIN)/uv pip install --quiet --python build/oldest --constraint build/oldest.txt --editable '.[dev]'
	build/oldest/bin/pytest $(PARALLEL) $(TESTS)

# A peer that needs another version of numpy.
build/tifu:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet cornac pandas

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(BIN)/uv: | $(BIN)/python
	$(BIN)/pip install --quiet uv

.venv/.test .venv/.dev .venv/.peers: .venv/.%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --editable '.[$*]'
	touch $@
