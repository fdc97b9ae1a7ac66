PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
RUNNABLE := $(VENV)/runnable
INSTALLED := $(VENV)/installed
CLIENTS := .cache/interop/installed
CODEX := tests/interop/node_modules/.bin/codex
SOCKET_FAULTS := tests/faults/test_sockets.py
LOOPBACK_ONLY := tests/support/loopback_only.sh

.PHONY: demo test conformance test-interop test-live lint format schemas check-wheel bench clean

demo: $(RUNNABLE)  ## Fork, archive, restart and go on, in a scratch home
	@$(BIN)/python clients/python/examples/demo.py

test: $(INSTALLED)  ## All but the slow suites; `make conformance` has the rest of the wire
	$(BIN)/pytest -q -n auto tests/unit tests/agent tests/faults --ignore=$(SOCKET_FAULTS) \
	  tests/conformance/test_forks.py tests/conformance/test_wire.py

conformance: $(INSTALLED)  ## On each transport; SERVER=EXE drives another server
	$(if $(SERVER),$(LOOPBACK_ONLY)) $(BIN)/pytest -q -n auto tests/conformance \
	  $(if $(SERVER),--server=$(SERVER),$(SOCKET_FAULTS)) \
	  --transport stdio --transport ws --transport unix

test-interop: $(CLIENTS)  ## Real clients; needs Linux, Node and tmux
	PYTHONPATH=.cache/interop/python $(LOOPBACK_ONLY) $(BIN)/pytest -q tests/interop \
	  $(if $(SERVER),--server=$(SERVER))

test-live: $(INSTALLED)  ## Against a real model: LIVE_URL=http://host/v1 LIVE_MODEL=name [LIVE_WIRE_API=chat] [LIVE_TOOLS=1]
	$(BIN)/pytest -q tests/live

lint: $(INSTALLED)  ## ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

schemas: $(INSTALLED)  ## Refresh schemas/ and the tables in docs/protocol.md
	$(BIN)/python -m threadfork_protocol.schemas

check-wheel: $(INSTALLED)  ## Install from a wheel and from git, and use each outside the checkout
	$(BIN)/pytest -q tests/packaging

bench: $(INSTALLED)  ## Time an installed, byte-compiled copy
	$(PYTHON) -m venv .cache/bench
	.cache/bench/bin/pip install -q .
	.cache/bench/bin/python benchmarks/fork_cost.py

clean:
	rm -rf $(VENV) .cache dist tests/interop/node_modules

$(RUNNABLE): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("threadfork needs Python 3.11 or newer; try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	@touch $@

$(INSTALLED): $(RUNNABLE)
	$(BIN)/pip install -q -e '.[test,lint]'
	@touch $@

$(CLIENTS): $(INSTALLED) tests/interop/package-lock.json tests/interop/requirements.txt
	npm ci --prefix tests/interop --ignore-scripts --no-audit --no-fund
	$(BIN)/pip install -q --no-deps --upgrade --target .cache/interop/python \
	  -r tests/interop/requirements.txt
	@touch $@

# With CODEX_SCHEMA_DIR set to this folder, the tests hold every message to Codex's schema too.
.cache/codex-schema: $(CLIENTS)
	rm -rf $@ && mkdir -p .cache/codex-home
	CODEX_HOME=$(CURDIR)/.cache/codex-home $(LOOPBACK_ONLY) \
	  $(CODEX) app-server generate-json-schema --experimental --out $@
