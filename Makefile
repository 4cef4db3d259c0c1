# Every target installs what it needs, into a virtual environment in this folder.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CUDA ?= cuda13

.PHONY: demo test lint peers notebooks wheel bench bench-gpu clean

demo: $(VENV)/.demo
	$(BIN)/tinygrad-edu demo --out out

# One BLAS thread for each of pytest's workers.
test: $(VENV)/.test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

peers: $(VENV)/.peers
	$(BIN)/python -m pytest -q tests/peers

notebooks: $(VENV)/.dev
	$(BIN)/python -m pytest -q tests/notebooks

wheel: $(VENV)/.dev
	$(BIN)/python -m pytest -q tests/install

bench: $(VENV)/.peers
	$(BIN)/python -m benchmarks $(ARGS)

bench-gpu: $(VENV)/.$(CUDA) $(VENV)/.peers
	$(BIN)/python -m benchmarks gpu $(ARGS)

clean:
	rm -rf $(VENV) out build dist .hypothesis .*_cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# A stamp for each extra of pyproject.toml that has been installed.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
