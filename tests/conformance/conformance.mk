# Each library's own fragment exports its driver's command and adds what it needs built.

.PHONY: test-conformance
TESTS += test-conformance

test-conformance: build tools build-python build-haproxy-config ## Run one scenario on every library, or on DRIVER=name
	EXAMPLE_PYTHON=$(PYTHON) $(TESTENV) go -C tests test -count=1 -parallel=8 \
	  $(if $(DRIVER),-run 'TestConformance/^$(DRIVER)$$') ./conformance
