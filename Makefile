PYTHON ?= python3
BIN := .venv/bin
PINNED := -c constraints.txt
REAL_MODEL ?= HuggingFaceTB/SmolLM2-1.7B-Instruct

.PHONY: demo test test-agents test-sandbox test-services test-pages test-trials test-newer-python
.PHONY: agents services every-agent lint logins kills interleavings lowest published-projects real-model bench try-install pins

demo: .venv/core
	$(BIN)/bide demo

# The tests start hundreds of processes and often wait for them, so bytecode is cached and workers outnumber two cores.
PYTEST := -m pytest -n 4 --dist worksteal -rfEs
test: .venv/dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/python $(PYTEST) --suite quick

test-agents test-sandbox test-services test-pages test-trials: test-%: .venv/dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/python $(PYTEST) --suite $*

# This needs python3.13 on the PATH, or NEWER=path/to/it. TESTS=folder runs only some.
NEWER ?= python3.13
.venv/newer/installed: .venv/dev
	$(NEWER) -m venv .venv/newer
	.venv/newer/bin/python -m pip install -q --disable-pip-version-check $(PINNED) -e '.[dev]'
	@touch $@

test-newer-python: .venv/newer/installed
	PYTHONDONTWRITEBYTECODE= .venv/newer/bin/python $(PYTEST) --suite quick $(TESTS)

agents:
	npm install --prefix .agents --ignore-scripts --no-audit --no-fund --loglevel error opencode-ai@1.19.5 \
		@agentclientprotocol/claude-agent-acp@0.101.0 @agentclientprotocol/codex-acp@2.13.0 @google/gemini-cli@0.72.0 \
		vite@6.4.6

# This needs micromamba. emulate does not run on Node 20.
services:
	micromamba create -q -y -p $(CURDIR)/.services -c conda-forge gitea=1.25.5 nodejs=24 gh=2.102.0 geckodriver=0.37.1
	PATH=$(CURDIR)/.services/bin:$$PATH npm install --prefix .services/npm --ignore-scripts --no-audit --no-fund \
		--loglevel error emulate@0.12.2 @octokit/openapi@24 @octokit/graphql-schema@16.0.0

every-agent: .venv/dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 3 --dist worksteal -rfEs -m "" tests/agents

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

logins: .venv/dev
	BIDE_TEST_LOGINS=20 $(BIN)/pytest --timeout 0 tests/agents/test_logins.py -k refreshed_once

kills: .venv/dev
	BIDE_TEST_KILLS=2000 $(BIN)/pytest -rP --timeout 0 tests/promises/test_kills.py

interleavings: .venv/dev
	BIDE_TEST_SEEDS=500 $(BIN)/pytest -n 4 tests/workspace/test_interleavings.py

# Only what a user installs is held to its lower bound. The tools that test it are not.
lowest: .venv/dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip compile -q --python .venv/lowest --resolution lowest-direct --extra llm --extra postgres --extra web \
		--extra feishu --extra github --extra slack \
		--no-header --no-annotate pyproject.toml -o .venv/lowest/constraints.txt
	$(BIN)/uv pip install -q --python .venv/lowest -c .venv/lowest/constraints.txt -e '.[dev]'
	PYTHONDONTWRITEBYTECODE= .venv/lowest/bin/pytest -n 4 --dist worksteal -rfEs

published-projects: .venv/dev
	$(BIN)/pytest tests/agents/published_projects.py

# This needs micromamba, and keeps about 7 GB in .models. REAL_MODEL=HuggingFaceTB/SmolLM2-360M-Instruct is faster.
real-model: .venv/dev
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python .models/tools
	$(BIN)/uv pip install -q --python .models/tools gguf==0.19.0 huggingface-hub==2.8.0
	.models/tools/bin/python scripts/real_model.py .models $(REAL_MODEL)
	BIDE_TEST_MODEL=$(notdir $(REAL_MODEL)) $(BIN)/pytest -rA --timeout 900 tests/agents/real_model.py

bench: .venv/dev
	$(BIN)/python -m pip install -q --disable-pip-version-check -e '.[peers]'
	npm install --global --prefix .agents/pnpm --no-audit --no-fund --loglevel error pnpm@9.15.9
	$(BIN)/python -m benchmarks
	PYTHONPATH=tests $(BIN)/python -m benchmarks.shared
	$(BIN)/python -m benchmarks.sandbox
	PATH=$(CURDIR)/$(BIN):$(CURDIR)/.agents/pnpm/bin:$$PATH $(BIN)/python -m benchmarks.fifty $(CLONES)
	$(BIN)/python -m benchmarks.queue
	$(BIN)/python -m benchmarks.interfaces
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.pages
	$(BIN)/python -m benchmarks.reviewing

try-install: .venv/dev
	$(BIN)/python -m build --wheel --outdir dist
	scripts/try_install.sh $(PYTHON) dist/bide-*.whl

pins: .venv/dev
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml -o constraints.txt

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "bide needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/core: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/python -m pip install -q --disable-pip-version-check $(PINNED) -e .
	@touch $@

.venv/dev: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/python -m pip install -q --disable-pip-version-check $(PINNED) -e '.[dev]'
	@touch $@ .venv/core
