PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint speed figures capacity

demo: .venv/.core
	$(BIN)/palate demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: .venv/.dev .venv/.peers
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.new_items
	$(BIN)/python -m benchmarks.service

figures: .venv/.dev
	$(BIN)/python -m benchmarks.regret
	$(BIN)/python -m benchmarks.lists
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.features
	$(BIN)/python -m benchmarks.worlds
	$(BIN)/python -m benchmarks.off_policy
	$(BIN)/python -m benchmarks.experiments

capacity: .venv/.dev .venv/.peers
	$(BIN)/python -m benchmarks.capacity
	$(BIN)/python -m benchmarks.spark

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.peers: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
