PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Which PyTorch the tests get. A CPU build is enough, and several GB smaller.
TORCH ?= torch

.PHONY: conform test test-lowest test-newest test-cuda lint format

conform: $(VENV)/.installed
	$(BIN)/hwabs conform

test: $(VENV)/.developing
	$(BIN)/pytest -n auto --dist loadscope --ignore tests/versions

# A short check, in an environment of its own with the lowest or the newest releases allowed.
# pytest 7 cannot import the tests' helpers in the mode that pyproject.toml sets.
test-lowest test-newest: test-%: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet "uv>=0.8"
	$(BIN)/python tests/versions/environment.py $* $(VENV)/$*
	$(VENV)/$*/bin/pytest --import-mode=append -m versions tests/versions tests/backends/xla_cpu/fusion

# The example plugin and Triton stay out of the environment, where they would add targets.
test-cuda: $(VENV)/.developing
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $(VENV)/cuda \
		"triton>=3.6,<3.10" ./examples/hwabs-cuda
	cd examples/hwabs-cuda && MYPYPATH=../.. $(abspath $(BIN))/mypy
	PYTHONPATH=$(abspath $(VENV))/cuda $(BIN)/pytest examples/hwabs-cuda

lint: $(VENV)/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.developing
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[pytest,torch,xla]" --group test --group lint
	touch $@
