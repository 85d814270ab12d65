PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# The files in make/ add their extras, suites and environments.
EXTRAS := dev
SUITES := test-outside
ENVIRONMENTS := $(VENV)
# Indico and Plone have environments of their own, and so suites of their own.
PYTEST := $(BIN)/pytest --ignore tests/hosts/indico --ignore tests/hosts/plone

.DEFAULT_GOAL := test
.PHONY: demo lint test test-outside test-all test-long bench reference

include $(wildcard make/*.mk)

empty :=
comma := ,

$(VENV)/installed: setup.py
	@echo "Installing into $(VENV), which takes a minute."
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[$(subst $(empty) ,$(comma),$(strip $(EXTRAS)))]"
	touch $@

demo: $(VENV)/installed
	$(BIN)/pushsync demo

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST) -q -n 2 -m "not outside"

test-outside: $(VENV)/installed
	$(PYTEST) -q -m outside

# The suites often wait for their servers, so two run at once. Their installers must not.
test-all: $(ENVIRONMENTS:%=%/installed)
	$(MAKE) --jobs=2 --keep-going --no-print-directory $(SUITES)

test-long: $(VENV)/installed
	PUSHSYNC_EXAMPLES=3000 $(PYTEST) -q tests/promise/test_machine.py -k any_history
	$(BIN)/python -m tests.promise.storm

reference: $(VENV)/installed
	$(BIN)/python docs/write_reference.py

bench: $(VENV)/installed
	$(BIN)/python -m benchmarks $(ONLY)
