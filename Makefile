export PYTHON ?= python3
BIN := .venv/bin
# On Linux, PyPI's torch is a CUDA build of several GB; name PyTorch's CPU index to avoid it.
TORCH_INDEX ?=
# What `make run` cannot measure or check in this time waits for the next run.
BUDGET ?= 4m
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: install engines run run-all demo bytecode test test-slow lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	tools/system-packages venv git
	$(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(BIN)/pip install -c constraints.txt --index-url $(TORCH_INDEX) torch)
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@

# The paddle and openvino engines, which take about 1 GB. Their tests skip without them.
engines: install
	$(BIN)/pip install -c constraints.txt -e '.[openvino,paddle]'

# PicoDet on oneDNN, in fp32 and bf16, is few enough series to measure several commits.
run: install
	$(BIN)/perfkit nightly --budget $(BUDGET) --bench 'DetectorOnednn.*(fp32|bf16)[^-]'

# Every model and rule, on both of the lab's own engines. One commit takes most of the budget.
run-all: install
	$(BIN)/perfkit nightly --budget $(BUDGET)

demo: install
	$(BIN)/perfkit demo

# Where the system has no Chromium to install, as on Ubuntu, Playwright brings its own.
.venv/test-tools: tools/system-packages | .venv/installed
	tools/system-packages gcc g++ git-lfs chromium perf redis-server valgrind
	command -v chromium || command -v google-chrome || $(BIN)/playwright install --with-deps chromium
	touch $@

# Where Python is told to write no bytecode, each of the tests' children would compile perfkit.
bytecode: install
	$(BIN)/python -m compileall -q perfkit

test: bytecode .venv/test-tools
	$(PYTEST) -m 'not slow'

test-slow: bytecode .venv/test-tools
	$(PYTEST) -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
