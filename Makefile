PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

# Set-up skips compiling the thousands of modules that are never imported, so Python must keep those that are.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest slow gpu

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/skinfold demo

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: $(READY)
	$(MAKE) --jobs 2 lint pytest

pytest: $(READY)
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

slow: $(READY)
	$(BIN)/pytest -m slow

# The tests and the benchmark that need a CUDA GPU.
gpu: $(READY)
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'There is no CUDA GPU here.')"
	$(BIN)/pytest tests/test_gpu.py
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && $(BIN)/python benchmarks/finetune.py cuda "$$work/benchmark"
