TESTS += test-haproxy-config
LINTS += lint-haproxy-config

.PHONY: build-haproxy-config haproxy

examples/haproxy-config/node_modules/.package-lock.json: examples/haproxy-config/package-lock.json \
		| client/typescript/build/.complete
	cd examples/haproxy-config && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

examples/haproxy-config/build/.complete: examples/haproxy-config/node_modules/.package-lock.json \
		client/typescript/build/.complete $(wildcard examples/haproxy-config/src/* examples/haproxy-config/test/*)
	cd examples/haproxy-config && node_modules/.bin/tsc && node_modules/.bin/tsc -p test
	@touch $@

build-haproxy-config: examples/haproxy-config/build/.complete

lint-haproxy-config: build-haproxy-config
	cd examples/haproxy-config && $(NODE_BIN)/prettier --check src test \
		&& $(NODE_BIN)/eslint --config ../../client/typescript/eslint.config.js src test

haproxy:
	@tests/tools.sh haproxy

# It runs the released copy of this example's test.
test-compat-programs: haproxy

test-haproxy-config: build tools haproxy build-haproxy-config ## Test the HAProxy example
	cd examples/haproxy-config && $(TESTENV) node --test --test-timeout=300000 build/main.test.js
