# Fuzzing, on stable Rust and with no cargo-fuzz. libFuzzer needs a C++ compiler.

FUZZ := --manifest-path server/fuzz/Cargo.toml
FUZZ_SECONDS ?= 60
FUZZ_COVERAGE := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,\
	level=4 inline-8bit-counters pc-table trace-compares)

LINTS += lint-fuzz
.PHONY: fuzz

fuzz: ## Fuzz the parsers for FUZZ_SECONDS
	mkdir -p server/fuzz/corpus
	cargo rustc $(FUZZ) --locked --target-dir server/fuzz/target -- -Copt-level=2 $(FUZZ_COVERAGE)
	cd server/fuzz && target/debug/parsers corpus seeds -timeout=5 -max_total_time=$(FUZZ_SECONDS)

# Without the default feature libFuzzer itself is not built.
lint-fuzz:
	cargo fmt $(FUZZ) --check
	cargo clippy $(FUZZ) --locked --no-default-features -- -D warnings
