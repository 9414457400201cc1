.PHONY: test-install

# Not in TESTS: it needs a release, and builds every dependency again.
test-install: dist-exists build ## Install each file of `make dist`, and try it
	@tests/tools.sh $(CONTROL_PLANE) kubernetes-helm buildah netavark uv
	CONTAINERS_HELPER_BINARY_DIR=$(TOOLS)/bin $(BIN)/testenv --etcd old -- \
	  tests/install/install.sh $(DIST) $(dir $(BIN))install $(PARTS) </dev/null
