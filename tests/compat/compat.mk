# The gates that keep the release working. docs/compatibility.md says what each one checks.

COMPAT := $(TOOLS)/compat/$(shell cat tests/compat/RELEASE)
# The release as it was.
RELEASED := $(COMPAT)/released
# The release's programs on today's libraries.
UPGRADED := $(COMPAT)/upgraded

COMPAT_TESTS := test-compat-surface test-compat-clients test-compat-programs
COMPAT_LINTS := lint-compat-proto lint-compat-go lint-compat-rust lint-compat-source

TESTS += test-compat
LINTS += lint-compat
.PHONY: $(COMPAT_TESTS) $(COMPAT_LINTS) build-released-rust build-released build-upgraded

test-compat: $(COMPAT_TESTS) ## Test that what was released still works

lint-compat: $(COMPAT_LINTS) ## Compare the protocol and the libraries' APIs with the release

# A checkout that lacks the released commit says so before anything slow starts.
test lint: $(RELEASED)/.complete

$(RELEASED)/.complete:
	@tests/compat/unpack.sh $(@D)
	@touch $@

lint-compat-proto: $(RELEASED)/.complete
	@tests/tools.sh buf
	$(TOOLS)/bin/buf breaking proto --against $(RELEASED)/proto

lint-compat-go: $(RELEASED)/.complete
	tests/compat/go-api.sh $(RELEASED)

# The crates are judged as a minor release, which may add and may not break, even at version 0.x.
# proto/Cargo.toml allows one lint. The tool builds two versions of two crates, and one build
# directory lets the four builds share their dependencies.
lint-compat-rust: $(RELEASED)/.complete
	@tests/tools.sh cargo-semver-checks
	CARGO_BUILD_BUILD_DIR=$(TOOLS)/compat/semver-build $(TOOLS)/bin/cargo-semver-checks semver-checks \
	  --package informerd-proto --package informerd-client --baseline-root $(RELEASED) --release-type minor

# `lint-go` vets this folder, and `lint-shell` checks its scripts.
lint-compat-source:
	! gofmt -l tests/compat | grep .

# Builds the Cargo workspace in the folder $(1) into $(1)/out, and reuses the dependencies that
# `build` compiled. Cargo would take that workspace's crates for today's, whose names and versions
# they share. It keeps crates apart by the path of their workspace wrapper, so each folder gets a
# wrapper of its own, which is `env` and changes nothing.
compat_cargo_build = ln -sf "$$(command -v env)" $(1)/env && \
	CARGO_BUILD_BUILD_DIR=$$(cargo metadata --no-deps --format-version=1 | sed 's/.*"build_directory":"\([^"]*\)".*/\1/') \
	RUSTC_WORKSPACE_WRAPPER=$(1)/env \
	cargo build --manifest-path $(1)/Cargo.toml --target-dir $(1)/out --workspace --locked

build-released-rust: $(RELEASED)/.complete
	$(call compat_cargo_build,$(RELEASED)) --bin informerd --bin informerctl --example conformance

build-released: build-released-rust
	$(MAKE) -C $(RELEASED) --no-print-directory build-typescript build-haproxy-config
	go -C $(RELEASED)/client/go build -o $(RELEASED)/conformance-go ./internal/driver

build-upgraded: build-released build-typescript
	tests/compat/upgrade.sh $(RELEASED) $(UPGRADED)
	$(call compat_cargo_build,$(UPGRADED)/rust) --examples
	go -C $(UPGRADED)/tests build -o $(UPGRADED)/conformance-go ./driver
	cd $(UPGRADED) && for project in client/typescript/test examples/haproxy-config examples/haproxy-config/test; do \
	  client/typescript/node_modules/.bin/tsc -p $$project || exit; done

# Runs the released conformance suite of the tree $(1) against today's server. $(2) is the folder
# of the tree's Cargo workspace. The commands of the Python and TypeScript drivers are relative to
# the tree.
compat_conformance = \
	CONFORMANCE_GO=$(1)/conformance-go \
	CONFORMANCE_RUST=$(2)/out/debug/examples/conformance \
	CONFORMANCE_PYTHON='$(PYTHON) client/python/tests/driver.py' \
	CONFORMANCE_PYTHON_ASYNCIO='$(PYTHON) client/python/tests/driver_asyncio.py' \
	CONFORMANCE_TYPESCRIPT='node client/typescript/build/driver.js' \
	EXAMPLE_PYTHON=$(PYTHON) \
	$(TESTENV) go -C $(1)/tests test -count=1 -parallel=8 ./conformance

test-compat-surface: $(RELEASED)/.complete build tools build-released-rust
	@tests/tools.sh kubernetes-helm
	RELEASED_ROOT=$(RELEASED) RELEASED_BIN=$(RELEASED)/out/debug $(TESTENV) go -C tests test -count=1 ./compat

# PYTHONPATH puts the released library before the one in the virtual environment.
test-compat-clients: $(RELEASED)/.complete build tools build-python build-released
	PYTHONPATH=$(RELEASED)/client/python/src INFORMERCTL_BIN=$(RELEASED)/out/debug/informerctl \
	  $(call compat_conformance,$(RELEASED),$(RELEASED))

# The conformance suite also runs the controller of the Go library's README.
test-compat-programs: $(RELEASED)/.complete build tools build-python build-upgraded
	$(call compat_conformance,$(UPGRADED),$(UPGRADED)/rust)
	cd $(UPGRADED)/examples/app-operator && $(TESTENV) $(PYTHON) -m pytest
	cd $(UPGRADED)/examples/haproxy-config && \
	  $(TESTENV) node --test --test-timeout=300000 build/main.test.js
	cd $(UPGRADED)/client/python && $(TESTENV) $(PYTHON) -m pytest tests/test_controller.py -k readme_controller
	cd $(UPGRADED)/client/typescript && \
	  $(TESTENV) node --test --test-timeout=300000 --test-name-pattern=README build/package.test.js
