export CONFORMANCE_RUST := $(BIN)/examples/conformance
test-conformance: build-rust-driver

.PHONY: build-rust-driver
build-rust-driver:
	cargo build --workspace --locked --example conformance
