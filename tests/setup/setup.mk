# The scripts that prepare a machine: the check of its toolchains, and the conda-forge installer.

TESTS += test-setup
LINTS += lint-setup

test-setup: build-python ## Test the check for missing toolchains and privileges
	cd tests/setup && $(PYTHON) -B -m pytest -p no:cacheprovider

lint-setup: build-python
	@tests/tools.sh py-rattler
	cd tests/setup && $(PYTHON) -m ruff format --no-cache --check && $(PYTHON) -m ruff check --no-cache
	cd tests/setup && PYTHONPATH=$(TOOLS)/py-rattler $(PYTHON) -m mypy --cache-dir $(PYTHON_ENV)/mypy-setup
