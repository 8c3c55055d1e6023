# Set-up happens as each target needs it, and again only when pyproject.toml or the pins change.

# The first Python that is new enough. Choose another with `make PYTHON=...`.
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
WORKERS ?= 2

BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
OLDER_HARNESSES := $(patsubst %,.hosts/dsh-%/.ready,0.1.5rc1 0.1.1rc1)
NPM_HOSTS := .hosts/claude-code-2.1.358/.ready .hosts/codex-0.177.4/.ready .hosts/gemini-0.72.0/.ready \
	.hosts/opencode-1.19.5/.ready .hosts/copilot-1.0.102/.ready
ACTIONLINT := .hosts/actionlint-1.7.12/.ready

export DSH_TELEMETRY_DISABLED := 1
export HF_HUB_DISABLE_TELEMETRY := 1
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test stress fuzz check bench setup pins docs

demo: .venv/.package-ready
	$(BIN)/python examples/demo.py

test: setup
	$(BIN)/python -m pytest -n $(WORKERS) $(ARGS)

# The tests of tests/robustness again, for longer.
stress: .venv/.dev-ready
	STRESS=1 $(BIN)/python -m pytest tests/robustness $(ARGS)
	STRESS=1 $(BIN)/python -m pytest tests/fuzz tests/memory/test_invariants.py tests/store/projects/test_resolver.py tests/text/test_secret_growth.py
	STRESS=1 $(BIN)/python -m pytest tests/sync/test_convergence.py tests/store/test_salvage_records.py
	$(MAKE) fuzz ARGS=

fuzz: .venv/.fuzz-ready
	$(BIN)/python -m fuzz $(ARGS)

check: .venv/.dev-ready node_modules/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/tsc
	node_modules/.bin/tsc --project tsconfig.page.json
	node_modules/.bin/tsc --project tsconfig.section.json

bench: .venv/.dev-ready
	$(BIN)/python -m benchmarks $(ARGS)

setup: .venv/.dev-ready node_modules/.ready $(ACTIONLINT) $(OLDER_HARNESSES) $(NPM_HOSTS)

docs: .venv/.package-ready
	$(BIN)/python scripts/reference.py

# After a change of dependencies. Pins that still fit stay as they are.
pins: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --group dev --group fuzz --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "Afterword needs Python 3.11 or newer." >&2; exit 1; }
	$(PYTHON) -m venv .venv

# The pip that comes with Python 3.11 does not know dependency groups.
$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv==0.14.0

.venv/.package-ready: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --constraint constraints.txt --editable .
	@touch $@

.venv/.dev-ready: .venv/.package-ready
	$(INSTALL) --constraint constraints.txt --group dev
	@touch $@

.venv/.fuzz-ready: .venv/.package-ready
	$(INSTALL) --constraint constraints.txt --group fuzz
	@touch $@

# Only the runtime: the tests drive every release with the current SDK.
.hosts/dsh-%/.ready: | $(BIN)/uv
	$(INSTALL) --no-deps --target $(@D) deepseek-harness-runtime-bin==$*
	@touch $@

# Without npm, the tests of these hosts are skipped.
NPM_HOST = if command -v npm >/dev/null; then mkdir -p $(@D) && npm install --prefix $(@D) --no-save \
	--no-package-lock --no-audit --no-fund --no-update-notifier --ignore-scripts $(1)@$* && touch $@; fi

.hosts/claude-code-%/.ready:
	$(call NPM_HOST,@anthropic-ai/claude-code)

.hosts/codex-%/.ready:
	$(call NPM_HOST,@openai/codex)

.hosts/gemini-%/.ready:
	$(call NPM_HOST,@google/gemini-cli)

.hosts/opencode-%/.ready:
	$(call NPM_HOST,opencode-ai)

.hosts/copilot-%/.ready:
	$(call NPM_HOST,@github/copilot)

# Without micromamba, the test of the workflows looks for actionlint on PATH.
.hosts/actionlint-%/.ready:
	if command -v micromamba >/dev/null; then micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" \
		--override-channels --channel conda-forge actionlint=$* && touch $@; fi

node_modules/.ready: package.json
	npm install --no-package-lock --no-audit --no-fund --no-update-notifier --ignore-scripts
	@touch $@
