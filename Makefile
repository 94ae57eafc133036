PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP_INSTALL := PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt \
	$(BIN)/pip install

.PHONY: install constraints demo test lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable '.[dev]'
	$(PIP_INSTALL) --ignore-requires-python kserve
	touch $@

# Pins every direct and indirect dependency to its latest compatible release.
constraints:
	$(BIN)/uv pip compile pyproject.toml --all-extras --group build --group kserve --upgrade \
		--universal --python-version $(shell cat .python-version) --no-annotate --quiet \
		--custom-compile-command 'make constraints' --output-file constraints.txt

demo: install
	$(BIN)/probewall demo $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
