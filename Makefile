PYTHON ?= python3
BIN := .venv/bin
MODEL_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/paircost-real-model

.PHONY: demo test test-heavy lint bench install clients proxies real-model get-real-model

demo: install
	$(BIN)/paircost demo

test: install
	$(BIN)/pytest -n 4 --dist worksteal -m "not heavy"

test-heavy: install clients proxies
	$(BIN)/pytest -n 3 --dist loadfile -m heavy

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Beside Inspect AI, promptfoo and Harbor, which it installs outside the checkout. See benchmarks/speed.md.
bench: install
	$(BIN)/python benchmarks/peers

# `run` and `grind` against SmolLM2-135M behind llama.cpp. See tests/real_model/README.md.
real-model: install get-real-model
	TINY_MODEL="$(TINY_MODEL)" MODEL_CACHE="$(MODEL_CACHE)" $(BIN)/pytest tests/real_model/against_llama.py

get-real-model:
	$(if $(TINY_MODEL),,$(error Give TINY_MODEL=FOLDER. See tests/real_model/README.md))
	.ci/get-real-model "$(TINY_MODEL)" "$(MODEL_CACHE)"

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The real agent clients, at the versions that the tests pin. Needs Node.js.
clients: .tools/installed

# Real proxies for the heavy tests, each in a virtualenv of its own.
proxies: .tools/headroom/bin/headroom .tools/litellm/bin/litellm

.tools/headroom/bin/headroom: PACKAGE = headroom-ai[proxy]==0.42.0
.tools/litellm/bin/litellm: PACKAGE = litellm[proxy]==1.99.4
.tools/headroom/bin/headroom .tools/litellm/bin/litellm: | .venv/installed
	$(PYTHON) -m venv --without-pip .tools/$(@F)
	$(BIN)/uv pip install --quiet --compile-bytecode --python .tools/$(@F) '$(PACKAGE)'

.tools/installed: .ci/clients.txt
	npm install --prefix .tools --no-save --no-package-lock --no-audit --no-fund $$(cat .ci/clients.txt)
	touch $@
