PYTHON ?= python3
VENV ?= .venv

run: $(VENV)/.run
	@exec $(VENV)/bin/python app.py

test: $(VENV)/.test
	$(VENV)/bin/pytest -n 4 --dist worksteal

lint: $(VENV)/.lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: $(VENV)/.run
	$(VENV)/bin/pip install --quiet -e '.[bench]'
	$(VENV)/bin/python -m bench $(ONLY)

$(VENV)/.run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet -r requirements.txt
	touch $@

$(VENV)/.test: $(VENV)/.run
	$(VENV)/bin/pip install --quiet -e '.[test]'
	touch $@

$(VENV)/.lint: $(VENV)/.test
	$(VENV)/bin/pip install --quiet -e '.[lint]'
	touch $@

.PHONY: run test lint bench
