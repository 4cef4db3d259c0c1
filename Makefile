# Every target installs what it needs, into a virtual environment in this folder.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CUDA ?= cuda13
PLATFORMS ?= .platforms

.PHONY: demo test lint peers notebooks wheel platforms bench bench-gpu clean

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
	$(BIN)/python -m tests.private_names

peers: $(VENV)/.peers
	$(BIN)/python -m pytest -q tests/peers

notebooks: $(VENV)/.dev
	$(BIN)/python -m pytest -q tests/notebooks

wheel: $(VENV)/.dev
	$(BIN)/python -m pytest -q tests/install

# Windows and ARM, emulated. Their Pythons and packages are installed into $(PLATFORMS).
platforms: | $(BIN)/python
	PYTHON=$(BIN)/python tests/platforms/run.sh windows $(PLATFORMS) $(ARGS)
	PYTHON=$(BIN)/python tests/platforms/run.sh arm $(PLATFORMS) $(ARGS)

bench: $(VENV)/.peers
	$(BIN)/python -m benchmarks $(ARGS)

bench-gpu: $(VENV)/.$(CUDA) $(VENV)/.peers
	$(BIN)/python -m benchmarks gpu $(ARGS)

clean:
	rm -rf $(VENV) .platforms out build dist .hypothesis .*_cache

# $(call refuse_old,A PYTHON,WHAT TO DO): stop if that Python is older than pyproject.toml allows.
refuse_old = $(1) -c 'import platform, sys; sys.version_info >= (3, 11) or sys.exit( \
	"tinygrad_edu needs Python 3.11 or later, but $(1) is Python %s. $(2)" % platform.python_version())'
NAME_ANOTHER := Install a newer one and name it, as in: make demo PYTHON=python3.13

# If this fails or is interrupted, what it made is removed, so that the next run starts afresh.
$(BIN)/python:
	@$(call refuse_old,$(PYTHON),$(NAME_ANOTHER))
	@trap 'rm -rf $(if $(wildcard $(VENV)),$(BIN)/python*,$(VENV)); exit 1' EXIT INT TERM; \
	$(PYTHON) -m venv $(VENV) && trap - EXIT

# A stamp for each extra of pyproject.toml that has been installed.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	@$(call refuse_old,$(BIN)/python,Remove $(VENV) and try again.)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
