PYTHON ?= python3
BIN := .venv/bin
# Modules are compiled when first imported, not when installed, and the tests start hundreds of processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test faults lint bench local-model node pins

demo: .venv-demo/.ready
	.venv-demo/bin/toolwire demo

test: .venv/.ready
	$(BIN)/pytest -q -n 4 --dist worksteal --ignore tests/faults

# Kills processes and databases, steps clocks and fills disks.
faults: .venv/.ready
	$(BIN)/pytest -q -n 4 --dist worksteal tests/faults

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.ready
	$(BIN)/python -m benchmarks $(MEASURES)

# Downloads PyTorch and a model of 3.4 GB.
local-model: .venv/.ready .venv-model/.ready
	$(BIN)/python -m benchmarks.local_model .venv-model/bin/transformers

# Real MCP servers for the tests. Without them, those tests are skipped.
node:
	npm install --prefix tests/node --no-package-lock --no-audit --no-fund --silent

# Needs uv.
pins:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev --group bench pyproject.toml -o requirements-dev.txt

.venv-demo/.ready: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -c requirements-dev.txt -e .
	touch $@

.venv/.ready: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile -r requirements-dev.txt -e .
	touch $@

.venv-model/.ready:
	$(PYTHON) -m venv .venv-model
	.venv-model/bin/pip install -q torch==2.13.0
	.venv-model/bin/pip install -q 'transformers[serving]' pillow requests
	touch $@
