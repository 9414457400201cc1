BENCH := $(TOOLS)/bench
BENCH_NODE := tests/bench/peers/node
BENCH_DRIVER = PYTHONPATH=tests/bench $(PYTHON) -u -m driver

LINTS += lint-bench

.PHONY: bench bench-docs bench-again bench-cluster bench-build

# This keeps an apiserver with 150,000 pods within 24 GiB. No contender comes near it.
bench bench-cluster: export GOMEMLIMIT := 12GiB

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

bench-build: client/python/.venv/.compiled $(BENCH_NODE)/informer.js
	cargo build --release --locked -p informerd -p informerctl -p informerd-bench --features bench
	go -C tests build -o $(BENCH)/bin/ ./bench/cluster ./bench/grpc-probe ./bench/kube-probe ./bench/peers/client-go
	go -C tests/controller-runtime build -o $(BENCH)/bin/ ./operator

# As pip would. A module that is imported from source leaves a larger process.
client/python/.venv/.compiled: $(CURDIR)/client/python/.venv/.complete
	$(PYTHON) -m compileall -qq -j0 -x '/mypy/|/kubernetes/aio/' $(@D)/lib client/python/src
	@touch $@

# The Kubernetes client and the compiler are those that the TypeScript library pins.
$(BENCH_NODE)/informer.js: $(BENCH_NODE)/informer.ts client/typescript/node_modules/.package-lock.json
	ln -sfn ../../../../client/typescript/node_modules $(@D)/node_modules
	$(NODE_BIN)/tsc -p $(@D) --noEmitOnError

# `lint-rust` covers the Rust, and `lint-go` vets the Go.
lint-bench: build-python $(BENCH_NODE)/informer.js
	! gofmt -l tests/bench/cluster tests/bench/grpc-probe tests/bench/kube-probe tests/bench/peers/client-go | grep .
	cd tests/bench && $(PYTHON) -m ruff format --check && $(PYTHON) -m ruff check
	cd tests/bench && $(PYTHON) -m mypy --cache-dir $(PYTHON_ENV)/mypy
	cd $(BENCH_NODE) && $(NODE_BIN)/prettier --check informer.ts \
		&& $(NODE_BIN)/eslint --config $(CURDIR)/client/typescript/eslint.config.js informer.ts
