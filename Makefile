PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test test-slow lint format bench ablation

install: $(VENV)/.installed

demo: install
	$(BIN)/python -m audiotag.run +experiment=mfb_imd data=demo_home trainer.max_epochs=8

bench: install
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m experiments.benchmark_cgrnn
	$(BIN)/python -m experiments.benchmark_spectrograms
	$(BIN)/python -m experiments.benchmark_cdnn_crnn

ablation: install
	$(BIN)/python -m audiotag.run -m --config-dir experiments/conf +experiment=cdnn_crnn \
		'+ablation=glob(*)' $(ARGS)

test: lint
	$(BIN)/pytest

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -m slow

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@ $(VENV)/.installed
