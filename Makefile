PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: run test gpu faults

run: .venv/core-installed
	$(BIN)/fdsl-gen tiledb --categories 10 --instances 100 --out out/tiledb

test: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist worksteal

gpu: .venv/dev-installed
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'make gpu needs a CUDA device'"
	$(BIN)/pytest -m gpu tests/benchmarks/test_devices.py
	$(BIN)/bench speed training

faults: .venv/dev-installed
	$(BIN)/python -m tests.faults --kills 200 --others 3

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@
