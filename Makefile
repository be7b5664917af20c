PYTHON ?= python3
VENV := .venv
# Put a command here to run everything that starts Ray under it.
WRAP ?=

.PHONY: study test lint bench

study: $(VENV)/.installed
	$(WRAP) $(VENV)/bin/acnn-ray run quick --out runs/quick --overwrite

test: $(VENV)/.installed-dev
	$(WRAP) $(VENV)/bin/python -m pytest -n 2 --dist loadgroup --no-loadscope-reorder

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/.installed-dev
	$(WRAP) $(VENV)/bin/python benchmarks/speed.py --write docs/speed.md

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(VENV)/bin/pip install --quiet -c constraints.txt -e '.[test,lint]'
	touch $@
