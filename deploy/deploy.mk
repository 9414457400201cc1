# The image, the Kustomize component and the Helm chart. The tests are in tests/deploy.

STATIC := $(TOOLS)/static

# The test reads a socket that belongs to the container's user. For anyone but root, that takes
# the user namespace that the container runs in.
AS_CONTAINER_ROOT = $(if $(filter 0,$(shell id -u)),,-exec 'buildah unshare')

.PHONY: static test-deploy lint-deploy lint-deny
TESTS += test-deploy
LINTS += lint-deploy lint-deny

# $(call build_static,PROGRAM,FLAGS) is the Dockerfile's command. It reuses the dependencies that are
# compiled, and has a target directory of its own so that it replaces no binary that other tests run.
build_static = CARGO_BUILD_BUILD_DIR=$$(cargo metadata --no-deps --format-version=1 | sed 's/.*"build_directory":"\([^"]*\)".*/\1/') \
  cargo rustc $(2) --locked --target-dir $(STATIC) --package $(1) --bin $(1) -- -C target-feature=+crt-static

# The feature of tokio is one that `build` has, and without it most dependencies would be built again.
STATIC_FLAGS_debug := --features tokio/test-util

static: build
	$(call build_static,informerd,$(STATIC_FLAGS_debug))

# buildah does not start without its network helper, netavark, though the test makes no network.
test-deploy: static tools ## Apply the manifests, and run the image under buildah
	@tests/tools.sh kubernetes-helm buildah netavark promtool
	CONTAINERS_HELPER_BINARY_DIR=$(TOOLS)/bin STATIC_INFORMERD=$(STATIC)/debug/informerd \
	  $(TESTENV) go -C tests test -count=1 $(AS_CONTAINER_ROOT) ./deploy

lint-deploy:
	@tests/tools.sh kubernetes-helm
	$(TOOLS)/bin/helm lint --strict --quiet deploy/chart --values tests/deploy/values.yaml

lint-deny:
	@tests/tools.sh cargo-deny
	$(TOOLS)/bin/cargo-deny --locked check licenses bans
