.PHONY: test-install

# Not in TESTS: it builds every dependency again.
test-install: build ## Install from a git URL and from packaged crates, and try both
	@tests/tools.sh $(CONTROL_PLANE)
	tests/install/install.sh $(BIN)
