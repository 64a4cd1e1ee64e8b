PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lint demo generated bench campaign

test: lint .tools/installed .tools/conda/installed
	$(BIN)/pytest -n 3

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

demo: .venv/installed
	$(BIN)/python flows/demo/demo.py

# The schemas and the state diagrams. A test fails while they are stale.
generated: .venv/installed
	$(BIN)/python docs/generate.py

bench: .venv/dev-installed
	$(BIN)/python -m benchmarks.bench

campaign: .venv/dev-installed
	$(BIN)/python -m benchmarks.campaign

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable .
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ .venv/installed

# Without npm, the tests that need the real agents skip.
.tools/installed: tests/package.json
	mkdir -p .tools && cp $< .tools/
	if command -v npm >/dev/null; then \
		npm install --prefix .tools --silent --no-audit --no-fund --no-package-lock && touch $@; fi

# conda-forge's Python lacks some of the system calls that others have. Without micromamba, the
# test that uses it skips.
.tools/conda/installed: pyproject.toml
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix ./.tools/conda --channel conda-forge python=3.13 pip \
		&& .tools/conda/bin/python -m pip install --quiet --disable-pip-version-check --editable . \
		&& touch $@; fi
