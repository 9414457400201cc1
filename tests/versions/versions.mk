# The core end-to-end tests on each supported Kubernetes. `make test` leaves them out.

KUBERNETES ?= 1.25 1.29 1.31 1.32 1.33 1.34

.PHONY: test-versions
test-versions: build tools $(TOOLS)/bin/elector ## Run the core tests on each version in KUBERNETES
	TEST_THREADS=$(TEST_THREADS) tests/versions/run.sh $(KUBERNETES)
