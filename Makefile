PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed

.PHONY: demo test conformance test-live lint format check-wheel bench clean

demo: $(INSTALLED)  ## Fork, archive, restart and go on, in a scratch home
	@$(BIN)/python clients/python/examples/demo.py

test: $(INSTALLED)  ## Unit, conformance and fault tests
	$(BIN)/pytest -q -n auto

conformance: $(INSTALLED)  ## On each transport; SERVER=EXE drives another server
	$(if $(SERVER),tests/support/loopback_only.sh) $(BIN)/pytest -q -n auto tests/conformance \
	  $(if $(SERVER),--server=$(SERVER)) --transport stdio --transport ws --transport unix

test-live: $(INSTALLED)  ## Against a real model: LIVE_URL=http://host/v1 LIVE_MODEL=name
	$(BIN)/pytest -q tests/live

lint: $(INSTALLED)  ## ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

check-wheel: $(INSTALLED)  ## Install from a wheel and from git, and use each outside the checkout
	$(BIN)/pytest -q tests/packaging

bench: $(INSTALLED)  ## Time an installed, byte-compiled copy
	$(PYTHON) -m venv .cache/bench
	.cache/bench/bin/pip install -q .
	.cache/bench/bin/python benchmarks/fork_cost.py

clean:
	rm -rf $(VENV) .cache dist

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("threadfork needs Python 3.11 or newer; try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e '.[test,lint]'
	@touch $@
