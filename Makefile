PYTHON ?= python3
VENV ?= .venv

run: $(VENV)/.run
	@exec $(VENV)/bin/python app.py

# The tests and benchmarks start thousands of daemons. Where PYTHONDONTWRITEBYTECODE is set, each
# would compile the source anew, which an installed minutely never does.
COMPILE = $(VENV)/bin/python -m compileall -q minutely app.py api.py cron.py

test: $(VENV)/.test
	$(COMPILE)
	$(VENV)/bin/pytest -n 4 --dist worksteal

lint: $(VENV)/.lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/python .ci/imports.py
	$(VENV)/bin/python .ci/complexity.py

bench: $(VENV)/.run
	$(VENV)/bin/pip install --quiet -e '.[bench]'
	$(COMPILE)
	$(VENV)/bin/python -m bench $(ONLY)

$(VENV)/.run: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("minutely needs Python 3.11 or later; name one with PYTHON=")'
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
