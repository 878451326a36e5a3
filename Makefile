PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench install clients

demo: install
	$(BIN)/paircost demo

test: install
	$(BIN)/pytest -n 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Beside Inspect AI, promptfoo and Harbor, which it installs outside the checkout. See docs/speed.md.
bench: install
	$(BIN)/python benchmarks/peers

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The real agent clients, at the versions that the tests pin. Needs Node.js.
clients: .tools/installed

.tools/installed: .ci/clients.txt
	npm install --prefix .tools --no-save --no-package-lock --no-audit --no-fund $$(cat .ci/clients.txt)
	touch $@
