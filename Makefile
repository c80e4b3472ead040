PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
PEERS := .venv/peers
LOWEST := .venv/lowest

.PHONY: setup lab test lint notebooks bench lowest

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "pathattn needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

lab: setup
	$(BIN)/jupyter lab notebooks/01_dataset_exploration.ipynb --ServerApp.root_dir=. --allow-root $(ARGS)

test: setup
	$(BIN)/pytest $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Executed copies land in data/executed; the notebooks themselves are left as they are.
notebooks: setup
	$(BIN)/jupyter nbconvert --to notebook --execute --ExecutePreprocessor.store_widget_state=False \
		--ExecutePreprocessor.record_timing=False --output-dir data/executed notebooks/$(ONLY)*.ipynb

# LazySlide's reader is heavy, so the patch benchmark runs in an environment of its own.
$(PEERS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install $$(grep '^torch==' constraints.txt) wsidata==0.12.0 --editable .
	touch $@

bench: setup $(PEERS)/.installed
	TQDM_DISABLE=1 $(PEERS)/bin/python benchmarks/patches.py
	for script in $(filter-out benchmarks/patches.py,$(wildcard benchmarks/*.py)); do \
		echo "== $$script"; TQDM_DISABLE=1 $(BIN)/python $$script || exit 1; done

# Every `>=` in pyproject.toml is installed as `==`, so a bound that cannot be met fails here.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -nE 's/.*"([a-z0-9-]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/python -m pip install --no-compile --constraint $(LOWEST)/bounds.txt --editable '.[dev]'
	touch $@

lowest: $(LOWEST)/.installed
	PATH="$(CURDIR)/$(LOWEST)/bin:$$PATH" pytest $(ARGS)
