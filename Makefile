PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test check chaos bench

# ARGS is passed on, as in: make run ARGS="--port 9000"
run: .venv/.installed
	@exec $(BIN)/interlock up $(ARGS)

# Three processes keep two cores busy, since much of a test's time is waiting.
test: .venv/.installed-dev
	$(BIN)/python -m tests.support.chromium
	$(BIN)/python -m tests.support.programs
	$(BIN)/python -m pytest --numprocesses=3 $(ARGS)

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
