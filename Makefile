PYTHON ?= python$(shell cat .python-version)
# autrainer, which `make bench` compares with, needs a Python before 3.14.
AUTRAINER_PYTHON ?= python3.11
VENV ?= .venv
OUTPUT ?= runs
BIN := $(VENV)/bin

.PHONY: install demo test test-slow test-slurm lint format bench ablation
.PHONY: xu-table3 xu-table4 pham-table3

install: $(VENV)/.installed

demo: install
	$(BIN)/python -m audiotag.run -m +experiment=mfb data=demo_home spatial=none,imd fold=0,1,2,3,4 \
		trainer.max_epochs=3 model.train_hop=20 model.score_hop=10 \
		hydra/launcher=parallel output=runs/demo
	$(BIN)/audiotag report runs/demo --baseline spatial=none --output runs/demo/report.html

xu-table3 xu-table4 pham-table3: install
	$(BIN)/python -m audiotag.run --config-dir experiments/conf +table=$(subst -table,,$@) \
		output=$(OUTPUT)/$@ $(ARGS)
	$(BIN)/audiotag report $(OUTPUT)/$@ $(addprefix --output $(OUTPUT)/$@/report.,html csv tex)

bench: install $(VENV)/autrainer/bin/autrainer
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m experiments.benchmark_cgrnn
	$(BIN)/python -m experiments.benchmark_cdnn_crnn
	$(BIN)/python -m experiments.benchmark_cdnn_crnn --width 1 --batch-size 8
	$(BIN)/python -m experiments.benchmark_front_ends
	$(BIN)/python -m experiments.benchmark_autrainer $(VENV)/autrainer
	$(BIN)/python -m experiments.benchmark_audioset
	$(BIN)/python -m experiments.benchmark_commands
	$(BIN)/python -m experiments.benchmark_gpu

ablation: install
	$(BIN)/python -m audiotag.run -m --config-dir experiments/conf +experiment=cdnn_crnn \
		'+ablation=glob(*)' $(ARGS)

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -m slow

test-slurm: $(VENV)/.installed-dev
	$(BIN)/pytest -m slurm

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/autrainer/bin/autrainer: | $(BIN)/pip
	$(AUTRAINER_PYTHON) -m venv $(VENV)/autrainer
	$(VENV)/autrainer/bin/pip install autrainer==0.10.0

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@ $(VENV)/.installed
