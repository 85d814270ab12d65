PLONE_VENV := .venv-plone
SUITES += test-plone

.PHONY: test-plone

$(PLONE_VENV)/installed: setup.py make/plone.mk
	command -v chromium >/dev/null || { apt-get update -qq && apt-get install -qqy chromium; }
	test -x $(PLONE_VENV)/bin/python || $(PYTHON) -m venv $(PLONE_VENV)
	$(PLONE_VENV)/bin/pip install --quiet --editable ".[plone,testing,processing,celery]" \
		playwright pytest-timeout RelStorage Products.ZODBMountPoint
	touch $@

test-plone: $(PLONE_VENV)/installed
	$(PLONE_VENV)/bin/pytest -q --disable-warnings tests/hosts/plone
