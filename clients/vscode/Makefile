ROOT := $(abspath ../..)
CACHE := $(ROOT)/.cache/vscode
VENV := $(ROOT)/.venv/bin
BIN := node_modules/.bin
MODULES := node_modules/.package-lock.json
PLAYWRIGHT := $(CACHE)/python/installed
VSIX := $(ROOT)/dist/threadfork.vsix
FORMATTED := src webview build.mjs

CODE_SERVER_VERSION := 4.114.0
CODE_SERVER ?= $(or $(shell command -v code-server),$(CACHE)/code-server/bin/code-server)
CHROMIUM ?= $(shell command -v chromium || command -v chromium-browser || command -v google-chrome)

.PHONY: vsix prepare test unit lint format venv

vsix: $(MODULES)  ## Build dist/threadfork.vsix at the top of the checkout
	node build.mjs
	@mkdir -p $(dir $(VSIX))
	$(BIN)/vsce package --no-dependencies --allow-missing-repository --skip-license --out $(VSIX)

prepare: $(MODULES) $(PLAYWRIGHT) $(CODE_SERVER)  ## Download all that the tests need

test: prepare lint unit vsix  ## In code-server; TESTS='-k name' chooses some
	@test -n "$(CHROMIUM)" || { echo "Install Chromium, or set CHROMIUM to its path." >&2; exit 1; }
	cd $(ROOT) && VSIX=$(VSIX) CODE_SERVER=$(CODE_SERVER) CHROMIUM=$(CHROMIUM) \
	  PYTHONPATH=$(CACHE)/python tests/support/loopback_only.sh $(VENV)/pytest -q tests/vscode $(TESTS)

unit: $(MODULES)  ## The *.test.ts files, which need no VS Code
	@rm -rf $(CACHE)/unit
	$(BIN)/esbuild 'src/**/*.test.ts' 'webview/**/*.test.ts' --bundle --platform=node \
	  --log-level=warning --outdir=$(CACHE)/unit
	node --test $$(find $(CACHE)/unit -name '*.test.js')

lint: $(MODULES)
	$(BIN)/tsc --project .
	$(BIN)/tsc --project webview
	$(BIN)/prettier --log-level warn --check $(FORMATTED)

format: $(MODULES)
	$(BIN)/prettier --log-level warn --write $(FORMATTED)

venv:
	$(MAKE) -C $(ROOT) .venv/installed

$(MODULES): package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
	@touch $@

$(PLAYWRIGHT): $(ROOT)/tests/vscode/requirements.txt | venv
	$(VENV)/pip install -q --upgrade --target $(@D) -r $<
	@touch $@

$(CACHE)/code-server/bin/code-server:
	@command -v micromamba >/dev/null || \
	  { echo "Install micromamba, or set CODE_SERVER to a code-server." >&2; exit 1; }
	micromamba create -qy -p $(CACHE)/code-server --override-channels -c conda-forge \
	  code-server=$(CODE_SERVER_VERSION)
