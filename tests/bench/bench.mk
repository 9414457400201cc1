BENCH := $(TOOLS)/bench
BENCH_CARGO := --locked -p informerd-bench --features bench
BENCH_DRIVER = PYTHONPATH=tests/bench $(PYTHON) -u -m driver

LINTS += lint-bench

.PHONY: bench bench-docs bench-again bench-cluster bench-build

bench: build tools bench-build ## Compare with other informers; ARGS=--help lists the options
	$(TESTENV) env $(BENCH_DRIVER) $(ARGS)

bench-docs: override ARGS += --publish
bench-docs: bench ## The same, and rewrite the figures and the chart in docs/

bench-cluster: build tools ## Keep a control plane for bench-again, until interrupted
	@mkdir -p $(BENCH)
	$(TESTENV) sh -c 'export -p | grep -E "^export (KUBECONFIG|TESTENV_[A-Z_]*)=" > $(BENCH)/cluster.env \
		&& echo ready && exec sleep infinity'

bench-again: bench-build ## As bench, on the control plane that bench-cluster keeps
	@. $(BENCH)/cluster.env && test -f "$$KUBECONFIG" || { echo 'start `make bench-cluster` first'; exit 1; }
	. $(BENCH)/cluster.env && $(BENCH_DRIVER) $(ARGS)

bench-build: build-python tests/bench/peers/node/node_modules/.package-lock.json
	cargo build --release -p informerd $(BENCH_CARGO)
	go -C tests build -o $(BENCH)/bin/ ./bench/cluster ./bench/peers/client-go

tests/bench/peers/node/node_modules/.package-lock.json: tests/bench/peers/node/package-lock.json
	npm ci --prefix $(<D) --no-audit --no-fund

# `lint-rust` covers the Rust, and `lint-go` vets the Go.
lint-bench: build-python
	! gofmt -l tests/bench/cluster tests/bench/peers/client-go | grep .
	cd tests/bench && $(PYTHON) -m ruff format --check && $(PYTHON) -m ruff check
	cd tests/bench && $(PYTHON) -m mypy --cache-dir $(PYTHON_ENV)/mypy
