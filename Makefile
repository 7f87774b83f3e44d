PYTHON ?= python3
BIN := .venv/bin

# Set-up skips compiling the thousands of modules that are never imported, so Python must keep those that are.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test set-up lint pytest slow gpu

demo: set-up
	$(BIN)/skinfold demo

test: set-up
	$(MAKE) --jobs 2 lint pytest

# From another folder, since pyenv may refuse to start any Python here if it lacks that of .python-version.
set-up:
	@cd / && $(PYTHON) "$(CURDIR)/scripts/set_up.py"

lint: set-up
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: set-up
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

slow: set-up
	$(BIN)/pytest -m slow --timeout 3600

# The tests and the benchmark that need a CUDA GPU. GPU_PYTHON may name a rented machine's own Python, 3.12 or later.
GPU_PYTHON ?= $(BIN)/python
gpu: export PYTHONPATH := $(CURDIR)/src:$(PYTHONPATH)
gpu: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),set-up)
	$(GPU_PYTHON) -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'There is no CUDA GPU here.')"
	$(GPU_PYTHON) -m pytest tests/members/test_gpu.py
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && $(GPU_PYTHON) benchmarks/finetune.py cuda "$$work/benchmark"
