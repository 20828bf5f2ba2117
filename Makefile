PYTHON ?= python3
BIN := .venv/bin
GRAPH_CASES := tests/runtime/graph_forms tests/runtime/langgraph tests/runtime/worker/test_cancel.py \
	tests/runtime/worker/test_draining.py tests/governance/test_unknown_outcomes.py \
	tests/agent_server/test_streaming.py tests/agent_server/test_rewinding.py

.PHONY: run test test-older check chaos bench

# ARGS is passed on, as in: make run ARGS="--port 9000"
run: .venv/.installed
	@exec $(BIN)/interlock up $(ARGS)

# Three processes keep two cores busy, since much of a test's time is waiting.
test: .venv/.installed-dev
	$(BIN)/python -m tests.support.chromium
	$(BIN)/python -m tests.support.programs
	$(BIN)/python -m pytest --numprocesses=3 $(ARGS)

# The graph cases again, with the agents on the oldest LangGraph and on one between.
test-older: .venv/.installed-dev
	$(BIN)/python -m pytest --numprocesses=3 --langgraph=1.0 $(GRAPH_CASES) $(ARGS)
	$(BIN)/python -m pytest --numprocesses=3 --langgraph=1.2 $(GRAPH_CASES) $(ARGS)

check: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -W "ignore:Got an error checking" manage.py makemigrations --check --dry-run

chaos: .venv/.installed-dev
	$(BIN)/python -m benchmarks.chaos $(ARGS)

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks.speed.environments
	.venv/bench/bin/python -m benchmarks.speed $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Interlock needs Python 3.11 or later. Name one: make run PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Interlock into .venv. This takes about a minute, once."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@ .venv/.installed
