PYTHON ?= python3
BIN := .venv/bin
# Where the public data sets named in docs/evidence.md are kept.
MAMMOKIT_DATA ?= ../shared/data
export MAMMOKIT_DATA

.PHONY: install demo test lint wheel-check bench evidence

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[models,cluster,dev]'
	$(BIN)/pip install --quiet --no-deps lifelines
	touch $@

demo: install
	$(BIN)/mammokit demo --out demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check:
	PYTHON=$(PYTHON) .ci/wheel-check

bench: install
	$(BIN)/python benchmarks/predict.py
	$(BIN)/python benchmarks/networks.py
	$(BIN)/python benchmarks/mirai.py
	$(BIN)/python benchmarks/priors.py
	$(BIN)/python benchmarks/volumes.py
	$(BIN)/python benchmarks/cohorts.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/audit.py
	$(BIN)/python benchmarks/scaling.py

evidence: install
	$(BIN)/python evidence/density_base.py
	$(BIN)/python evidence/adaptation.py
	$(BIN)/python evidence/density_intervals.py
	$(BIN)/python evidence/detection_intervals.py
	$(BIN)/python evidence/risk_intervals.py
	$(BIN)/python evidence/follow_up.py
	$(BIN)/python evidence/phantoms.py
	$(BIN)/python evidence/risk_models.py
	$(BIN)/python evidence/registration.py
	$(BIN)/python evidence/longitudinal.py
	$(BIN)/pip install --quiet transformers
	$(BIN)/python evidence/dinov2.py
	$(BIN)/python evidence/volumes.py
	$(BIN)/python evidence/detector.py
	$(BIN)/python evidence/compare.py
	$(BIN)/python evidence/full_size.py
	$(BIN)/python evidence/studies.py
