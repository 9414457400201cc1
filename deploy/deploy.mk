# The image, the Kustomize component and the Helm chart. The tests are in tests/deploy.

STATIC := $(TOOLS)/static

# The test reads a socket that belongs to the container's user. For anyone but root, that takes
# the user namespace that the container runs in.
AS_CONTAINER_ROOT = $(if $(filter 0,$(shell id -u)),,-exec 'buildah unshare')

.PHONY: static test-deploy lint-deploy lint-deny
TESTS += test-deploy
LINTS += lint-deploy lint-deny

# The Dockerfile's command, in the dev profile. It reuses what `build` compiled, and has a target
# directory of its own so that it does not replace the binary that the other tests run. The
# feature of tokio is one that `build` has, and without it most dependencies would be built again.
static: build
	CARGO_BUILD_BUILD_DIR=$$(cargo metadata --no-deps --format-version=1 | sed 's/.*"build_directory":"\([^"]*\)".*/\1/') \
	  cargo rustc --locked --target-dir $(STATIC) --package informerd --bin informerd \
	  --features tokio/test-util -- -C target-feature=+crt-static

# buildah does not start without its network helper, netavark, though the test makes no network.
test-deploy: static tools ## Apply the manifests, and run the image under buildah
	@tests/tools.sh kubernetes-helm buildah netavark
	CONTAINERS_HELPER_BINARY_DIR=$(TOOLS)/bin STATIC_INFORMERD=$(STATIC)/debug/informerd \
	  $(TESTENV) go -C tests test -count=1 $(AS_CONTAINER_ROOT) ./deploy

lint-deploy:
	@tests/tools.sh kubernetes-helm
	$(TOOLS)/bin/helm lint --strict --quiet deploy/chart --values tests/deploy/values.yaml

lint-deny:
	@tests/tools.sh cargo-deny
	$(TOOLS)/bin/cargo-deny --locked check licenses bans
