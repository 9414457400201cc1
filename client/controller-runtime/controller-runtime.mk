# The controller-runtime cache, with its example and its tests.

RUNTIME_TESTS := tests/controller-runtime
RUNTIME_MODULES := client/controller-runtime examples/bundle-operator $(RUNTIME_TESTS)
RUNTIME_SUITE := $(abspath $(or $(CARGO_TARGET_DIR),target))/controller-runtime-suite

.PHONY: test-controller-runtime test-controller-runtime-suite lint-controller-runtime
TESTS += test-controller-runtime
LINTS += lint-controller-runtime

# The lint vets. A test that did so too would analyse every dependency a second time.
test-controller-runtime: build tools ## Test the controller-runtime cache and its example
	go -C client/controller-runtime test -vet=off ./...
	$(TESTENV) go -C $(RUNTIME_TESTS) test -count=1 -vet=off -parallel=6 . $(ARGS)

# The suite comes from the module cache, and an overlay shows it to the compiler beside its harness.
test-controller-runtime-suite: build tools ## Run controller-runtime's own cache suite on that cache
	@mkdir -p $(RUNTIME_SUITE)
	go -C $(RUNTIME_TESTS) mod download sigs.k8s.io/controller-runtime
	sed 's/\bcache\.New\b/newCache/' >$(RUNTIME_SUITE)/cache_test.go.txt \
	  "$$(go -C $(RUNTIME_TESTS) list -m -f '{{.Dir}}' sigs.k8s.io/controller-runtime)/pkg/cache/cache_test.go"
	echo '{"Replace": {"suite/cache_test.go": "$(RUNTIME_SUITE)/cache_test.go.txt"}}' >$(RUNTIME_SUITE)/overlay.json
	$(TESTENV) go -C $(RUNTIME_TESTS) test -count=1 -vet=off -overlay=$(RUNTIME_SUITE)/overlay.json ./suite $(ARGS)

lint-controller-runtime:
	! gofmt -l $(RUNTIME_MODULES) | grep .
	for module in $(RUNTIME_MODULES); do go -C $$module vet ./... || exit; done
