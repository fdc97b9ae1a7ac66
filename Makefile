PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
RUNNABLE := $(VENV)/runnable
INSTALLED := $(VENV)/installed
CLIENTS := .cache/interop/installed
NODE_CLIENTS := tests/interop/node_modules/.package-lock.json
CODEX := tests/interop/node_modules/.bin/codex
NATIVE_CODEX := tests/interop/node_modules/@openai/codex-linux-*/vendor/*/bin/codex
SOCKET_FAULTS := tests/faults/test_sockets.py
LOOPBACK_ONLY := tests/support/loopback_only.sh
# `make conformance` has these too, so a run of both can leave them out: make test FORK_TESTS=
FORK_TESTS := --transport=stdio tests/conformance/test_forks.py
# The apps have no lock file, so a date pins their dependencies.
NPM_INSTALL := npm install --before=2026-10-01 --omit=optional --ignore-scripts --no-audit --no-fund
QUICK_TESTS := tests/unit tests/agent
NEWEST_TESTS := tests/unit tests/agent/test_sub_agents.py tests/files/test_repositories.py tests/files/test_blame.py
NEWEST := .cache/newest
ON_NEWEST := VENV=$(NEWEST)/venv PYTHON=$(NEWEST)/python/bin/python

.PHONY: demo test test-files conformance test-faults test-clients test-interop test-vscode test-live soak fuzz
.PHONY: test-apps test-newest prepare-newest lint format schemas catalogue recording vsix check-wheel bench clean

demo: $(RUNNABLE)  ## Forks of a conversation and of its files, in a scratch home
	@$(BIN)/python clients/python/examples/demo.py

test: $(INSTALLED)  ## Units, the agent and forks; the slower suites have targets of their own
	$(BIN)/pytest -q -n auto $(QUICK_TESTS) $(FORK_TESTS)

test-files: $(INSTALLED)  ## Snapshots, workspaces, merges and undo, on real git
	$(BIN)/pytest -q -n auto tests/files

test-newest: $(NEWEST)/python/bin/python  ## Units, forks and repositories on the newest Python and git; needs micromamba
	@$< --version
	PATH=$(CURDIR)/$(NEWEST)/python/bin:$$PATH $(MAKE) $(ON_NEWEST) test QUICK_TESTS='$(NEWEST_TESTS)'

conformance: $(INSTALLED)  ## All on stdio and a few on each socket: [TRANSPORTS='ws unix'] [SERVER=EXE]
	$(if $(SERVER),$(LOOPBACK_ONLY)) $(BIN)/pytest -q -n auto tests/conformance \
	  $(if $(SERVER),--server=$(SERVER),$(SOCKET_FAULTS)) $(addprefix --transport=,$(TRANSPORTS))

test-faults: $(INSTALLED)  ## Kills, power loss, full disks, damage and several servers
	$(BIN)/pytest -q -n auto tests/faults --ignore=$(SOCKET_FAULTS)

test-clients: $(INSTALLED)  ## The command line and the Python API
	$(BIN)/pytest -q -n auto tests/clients

test-vscode: $(INSTALLED)  ## The extension in code-server; needs Node, Chromium and micromamba
	$(MAKE) -C clients/vscode test

soak: $(INSTALLED)  ## Servers killed again and again, at work on threads and on files: [KILLS=n] [SEED=n]
	$(BIN)/python -m tests.soak --kills $(or $(KILLS),1000) $(if $(SEED),--seed $(SEED))
	$(BIN)/python -m tests.soak.files --kills $(or $(KILLS),1000) $(if $(SEED),--seed $(SEED))

fuzz: $(INSTALLED)  ## Our parsers, under atheris
	$(BIN)/pip install -q atheris
	$(BIN)/python -m tests.fuzz

test-interop: $(CLIENTS)  ## Real clients; needs Linux, Node and tmux
	PYTHONPATH=.cache/interop/python $(LOOPBACK_ONLY) $(BIN)/pytest -q tests/interop \
	  $(if $(SERVER),--server=$(SERVER))

test-apps: $(INSTALLED)  ## Happy and OpenClaw, which are too large for CI; needs Linux and Node 24
	$(NPM_INSTALL) --prefix .cache/apps/happy happy@1.2.5
	$(NPM_INSTALL) --prefix .cache/apps/openclaw openclaw@2026.9.5 @openclaw/codex@2026.9.5
	npm cache add @openai/codex@0.154.0-linux-$$(node -p process.arch)
	$(LOOPBACK_ONLY) $(BIN)/pytest -q tests/apps $(if $(SERVER),--server=$(SERVER))

test-live: $(INSTALLED)  ## Against a real model: LIVE_URL=http://host/v1 LIVE_MODEL=name [LIVE_WIRE_API=chat] [LIVE_TOOLS=1]
	$(BIN)/pytest -q tests/live $(if $(LIVE_TOOLS),,-m 'not live_tools')

lint: $(INSTALLED)  ## ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

schemas: $(INSTALLED)  ## Refresh schemas/ and the generated parts of docs/
	$(BIN)/python -m threadfork_protocol.schemas
	$(BIN)/python docs/write_commands.py
	$(BIN)/python docs/write_codex_methods.py $(wildcard .cache/codex-schema)

catalogue: $(INSTALLED)  ## Refresh the models' limits and prices from LiteLLM's newest release
	rm -rf .cache/litellm
	$(BIN)/pip download -q --no-deps --only-binary :all: -d .cache/litellm litellm
	$(BIN)/python scripts/write_catalogue.py .cache/litellm/*.whl

recording: $(INSTALLED)  ## Record the README's animation of the chat
	$(BIN)/python -m scripts.record_chat

vsix:  ## Build dist/threadfork.vsix; needs Node
	$(MAKE) -C clients/vscode vsix

check-wheel: $(INSTALLED)  ## Install from a wheel and from git, and use each outside the checkout
	$(BIN)/pytest -q tests/packaging

bench: $(CLIENTS)  ## Time an installed, byte-compiled copy beside Codex: [SUITES='versus scale']
	$(PYTHON) -m venv .cache/bench
	.cache/bench/bin/pip install -q .
	.cache/bench/bin/python -m benchmarks --codex $(NATIVE_CODEX) $(SUITES)

clean:
	rm -rf $(VENV) .cache dist tests/interop/node_modules clients/vscode/node_modules

$(RUNNABLE): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("threadfork needs Python 3.11 or newer; try make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	@touch $@

$(INSTALLED): $(RUNNABLE)
	$(BIN)/pip install -q -e '.[test,lint]'
	@touch $@

prepare-newest: $(NEWEST)/python/bin/python
	$(MAKE) $(ON_NEWEST) $(NEWEST)/venv/installed

$(NEWEST)/python/bin/python:
	micromamba create -qy -p $(CURDIR)/$(NEWEST)/python --override-channels -c conda-forge python git

$(NODE_CLIENTS): tests/interop/package-lock.json
	npm ci --prefix tests/interop --ignore-scripts --no-audit --no-fund
	@touch $@

$(CLIENTS): $(INSTALLED) $(NODE_CLIENTS) tests/interop/requirements.txt
	$(BIN)/pip install -q --no-deps --upgrade --target .cache/interop/python \
	  -r tests/interop/requirements.txt
	@touch $@

# With CODEX_SCHEMA_DIR set to this folder, the tests hold every message to Codex's schema too.
.cache/codex-schema: $(NODE_CLIENTS)
	rm -rf $@ && mkdir -p .cache/codex-home
	CODEX_HOME=$(CURDIR)/.cache/codex-home $(LOOPBACK_ONLY) \
	  $(CODEX) app-server generate-json-schema --experimental --out $@
