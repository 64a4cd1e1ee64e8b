PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lint workflows demo generated bench campaign

test: lint workflows .tools/installed .tools/conda/installed
	$(BIN)/pytest -n 3

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --platform linux
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/lint-imports --no-cache

workflows: .tools/actionlint/installed
	if [ -e $< ]; then .tools/actionlint/bin/actionlint .github/workflows/*.yml; \
	else echo "actionlint is not installed, because micromamba is missing"; [ -z "$$CI" ]; fi

demo: .venv/installed
	$(BIN)/python flows/demo/demo.py

# The schemas, the state diagrams and the table of reasons. A test fails while they are stale.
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

.tools/actionlint/installed:
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix ./.tools/actionlint --channel conda-forge actionlint \
		&& touch $@; fi

# conda-forge's Python lacks some of the system calls that others have. Without micromamba, the
# test that uses it skips.
.tools/conda/installed: pyproject.toml
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix ./.tools/conda --channel conda-forge python=3.13 pip \
		&& .tools/conda/bin/python -m pip install --quiet --disable-pip-version-check --editable . \
		&& touch $@; fi
