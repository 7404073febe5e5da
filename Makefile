PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: run test test-long lint ui bench bench-accuracy check-install check-cluster constraints

run: .venv/installed  ## the demo, on generated logs
	$(BIN)/gati run

ui: .venv/installed  ## Dagster and MLflow
	$(BIN)/gati ui

test: .venv/installed
	$(PYTEST) -m 'not long'

test-long: .venv/installed  ## training runs of each preset, studies, killed runs, and Chromium
	$(PYTEST) -m long

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install: .venv/installed  ## a wheel, a git URL, and a model's own environment
	tests/check_install.sh

check-cluster: .venv/installed  ## a training run on Spark standalone, PostgreSQL and S3
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt --editable '.[cluster]'
	$(BIN)/python -m benchmarks.cluster

bench: .venv-peers/installed  ## speed against the peers: PARTS="models ..."
	$(BIN)/python -m benchmarks.speed $(PARTS)

bench-accuracy: .venv-peers/installed  ## accuracy against the peers: DATA="directory ..." OPTIONS="--seeds 0"
	$(BIN)/python -m benchmarks.accuracy $(OPTIONS) $(DATA)

.venv-peers/installed: benchmarks/peers/requirements.txt .venv/installed
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(BIN)/uv pip install --quiet --python .venv-peers --requirements $<
	touch $@

constraints: .venv/installed  ## pin every dependency, for all platforms
	$(BIN)/uv pip compile --quiet --universal --upgrade --python $(BIN)/python --no-annotate --no-header \
		--extra dev --extra cluster pyproject.toml --output-file constraints.txt

.venv/installed: pyproject.toml constraints.txt
	@command -v $(PYTHON) >/dev/null || { echo "gati needs $(PYTHON). Install it, or name it: make PYTHON=/path/to/python"; exit 1; }
	test -x $(BIN)/uv || ($(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraints constraints.txt --editable '.[dev]'
	touch $@
