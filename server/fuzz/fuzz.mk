# Fuzzing, on stable Rust and with no cargo-fuzz. libFuzzer needs a C++ compiler.

FUZZ := --manifest-path server/fuzz/Cargo.toml
FUZZ_SECONDS ?= 60
FUZZ_COVERAGE := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,\
	level=4 inline-8bit-counters pc-table trace-compares)
FUZZ_HOST = $(shell rustc --print host-tuple)

LINTS += lint-fuzz
.PHONY: fuzz fuzz-build fuzz-properties

fuzz: fuzz-parsers fuzz-manifests fuzz-expressions fuzz-properties ## Run each fuzzer for FUZZ_SECONDS

# RUSTFLAGS reaches every crate. With --target it spares the build scripts, which lack libFuzzer.
fuzz-build:
	RUSTFLAGS='$(FUZZ_COVERAGE)' cargo build $(FUZZ) --locked --target $(FUZZ_HOST) \
		--target-dir server/fuzz/target

fuzz-parsers fuzz-manifests fuzz-expressions: fuzz-%: fuzz-build
	mkdir -p server/fuzz/corpus/$*
	cd server/fuzz && target/$(FUZZ_HOST)/debug/$* corpus/$* seeds/$* -timeout=10 \
		-max_total_time=$(FUZZ_SECONDS)

# libFuzzer would need a second build of the whole server. So the parsers outside `syntax` have
# property tests, in modules named `fuzz`. `make test` runs those with one seed, and this target
# with new ones.
fuzz-properties:
	cargo test --workspace --locked --lib --no-run
	@end=$$(($$(date +%s) + $(FUZZ_SECONDS))); \
	while seed=$$(date +%s); [ $$seed -lt $$end ]; do \
		export PROPTEST_RNG_SEED=$$seed PROPTEST_CASES=5000; \
		echo "PROPTEST_RNG_SEED=$$seed PROPTEST_CASES=$$PROPTEST_CASES"; \
		cargo test --workspace --locked --lib --quiet fuzz:: || exit; \
	done

# Without the default features neither libFuzzer nor CEL is built. The laws are in the workspace's
# crates, where `lint-rust` checks them.
lint-fuzz:
	cargo fmt $(FUZZ) --check
	cargo clippy $(FUZZ) --locked --no-default-features -- -D warnings
