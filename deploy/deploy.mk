# The image, the Kustomize component and the Helm chart. The tests are in tests/deploy.

STATIC := $(TOOLS)/static

.PHONY: static test-deploy lint-deploy lint-deny
TESTS += test-deploy
LINTS += lint-deploy lint-deny

# The Dockerfile's command, in the dev profile. It reuses what `build` compiled, and has a target
# directory of its own so that it does not replace the binary that the other tests run.
static: build
	CARGO_BUILD_BUILD_DIR=$$(cargo metadata --no-deps --format-version=1 | sed 's/.*"build_directory":"\([^"]*\)".*/\1/') \
	  cargo rustc --locked --target-dir $(STATIC) --package informerd --bin informerd -- -C target-feature=+crt-static

test-deploy: static tools ## Apply the manifests, and run the image under buildah
	@tests/tools.sh kubernetes-helm buildah
	STATIC_INFORMERD=$(STATIC)/debug/informerd $(TESTENV) go -C tests test -count=1 ./deploy

lint-deploy:
	@tests/tools.sh kubernetes-helm
	$(TOOLS)/bin/helm lint --strict --quiet deploy/chart --values tests/deploy/values.yaml

lint-deny:
	@tests/tools.sh cargo-deny
	$(TOOLS)/bin/cargo-deny --locked check licenses bans
