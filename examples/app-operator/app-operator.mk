TESTS += test-app-operator
LINTS += lint-app-operator

lint-app-operator: build-python
	cd examples/app-operator && $(PYTHON) -m ruff format --check && $(PYTHON) -m ruff check
	cd examples/app-operator && $(PYTHON) -m mypy --cache-dir $(PYTHON_ENV)/mypy

test-app-operator: build tools build-python ## Test the application operator example
	cd examples/app-operator && $(TESTENV) $(PYTHON) -m pytest
