PYTHON_ENV := $(CURDIR)/client/python/.venv
PYTHON := $(PYTHON_ENV)/bin/python

TESTS += test-python
LINTS += lint-python

export CONFORMANCE_PYTHON := $(PYTHON) client/python/tests/driver.py
export CONFORMANCE_PYTHON_ASYNCIO := $(PYTHON) client/python/tests/driver_asyncio.py
test-conformance: build-python

.PHONY: build-python generate-python

build-python: $(PYTHON_ENV)/.complete

$(PYTHON_ENV)/.complete: client/python/requirements-dev.txt client/python/pyproject.toml
	@tests/tools.sh uv
	$(TOOLS)/bin/uv venv --quiet --clear --python '>=3.11' $(PYTHON_ENV)
	$(TOOLS)/bin/uv pip install --quiet --python $(PYTHON) -r $< --editable client/python
	@# uv compiles nothing, and compiling at each import costs every process 8 MiB.
	cd $(PYTHON_ENV)/lib/*/site-packages && $(PYTHON) -m compileall -q grpc google typing_extensions.py
	@touch $@

# Generated code needs a protobuf runtime no older than its protoc. So the pin is an old one,
# and is the floor in pyproject.toml.
python_protoc = $(TOOLS)/bin/protoc --proto_path=proto --python_out=$(1) --pyi_out=$(1) proto/informerd/v1/*.proto

generate-python: ## Generate the Python library's messages from proto/
	@tests/tools.sh libprotobuf
	$(call python_protoc,client/python/src)

lint-python: build-python
	@tests/tools.sh libprotobuf
	rm -rf $(PYTHON_ENV)/generated && mkdir $(PYTHON_ENV)/generated
	$(call python_protoc,$(PYTHON_ENV)/generated)
	diff -rq -x '__*' $(PYTHON_ENV)/generated/informerd/v1 client/python/src/informerd/v1 \
		|| { echo 'The generated code is not current: run `make generate-python`.' >&2; exit 1; }
	cd client/python && $(PYTHON) -m ruff format --check && $(PYTHON) -m ruff check
	cd client/python && $(PYTHON) -m mypy --cache-dir $(PYTHON_ENV)/mypy

test-python: build tools build-python ## Test the Python library
	cd client/python && $(TESTENV) $(PYTHON) -m pytest
