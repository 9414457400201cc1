# `make help` lists the targets. Each one installs the tools that it needs into .tools/.

.DEFAULT_GOAL := build
# Rules share .tools/ and the machine's cores.
.NOTPARALLEL:

TOOLS := $(CURDIR)/.tools
BIN := $(abspath $(or $(CARGO_TARGET_DIR),target))/debug
TESTENV := $(BIN)/testenv --
CONTROL_PLANE := kubernetes-server etcd kubernetes-client grpcurl

# Most end-to-end tests wait rather than compute, so they use more threads than there are cores.
TEST_THREADS ?= 6

# These come before the parts' rules, so that a missing toolchain is reported before anything runs.
test: preflight-test
lint: preflight-lint

# Each part of the tree adds its own targets to these two.
TESTS := test-rust
LINTS := lint-rust lint-proto lint-shell lint-etcd
include $(wildcard server/*/*.mk client/*/*.mk examples/*/*.mk deploy/*.mk tests/*/*.mk)

.PHONY: help build tools test lint demo rust-linters $(TESTS) $(LINTS)
.PHONY: preflight-demo preflight-test preflight-lint

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' $(MAKEFILE_LIST) | awk -F'|' '{printf "%-20s %s\n", $$1, $$2}'

build: ## Build the binaries, in the dev profile
	cargo build --workspace --locked

preflight-demo preflight-test preflight-lint: preflight-%:
	@tests/setup/preflight.sh $*

tools: ## Install the control plane, and the programs that most tests call
	@tests/tools.sh $(CONTROL_PLANE) etcd-current openssl procps-ng

test: $(TESTS) ## Run every test

lint: $(LINTS) ## Run every formatter and linter

demo: preflight-demo build ## Tour the sidecar on a throwaway control plane
	@tests/tools.sh $(CONTROL_PLANE)
	@$(BIN)/demo

test-rust: build tools ## Run the unit and end-to-end tests of the Cargo workspace
	PATH="$(TOOLS)/bin:$$PATH" cargo test --workspace --locked --no-fail-fast -- --test-threads=$(TEST_THREADS)

lint-rust lint-fuzz: rust-linters

rust-linters:
	@cargo clippy --version >/dev/null 2>&1 || rustup component add clippy
	@cargo fmt --version >/dev/null 2>&1 || rustup component add rustfmt

lint-rust:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --all-features --locked -- -D warnings

lint-proto:
	@tests/tools.sh buf
	cd proto && $(TOOLS)/bin/buf lint && $(TOOLS)/bin/buf format --diff --exit-code

lint-shell:
	@tests/tools.sh shellcheck
	git ls-files -z '*.sh' .ci/run | xargs -0 $(TOOLS)/bin/shellcheck

lint-etcd:
	! gofmt -l tests/etcd | grep .
	CGO_ENABLED=0 go -C tests/etcd vet .
