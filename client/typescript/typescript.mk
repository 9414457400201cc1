NODE_BIN := $(CURDIR)/client/typescript/node_modules/.bin

TESTS += test-typescript
LINTS += lint-typescript

export CONFORMANCE_TYPESCRIPT := node client/typescript/build/driver.js
test-conformance: build-typescript

.PHONY: build-typescript generate-typescript

client/typescript/node_modules/.package-lock.json: client/typescript/package-lock.json
	cd client/typescript && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

client/typescript/build/.complete: client/typescript/node_modules/.package-lock.json \
		$(shell find client/typescript/src client/typescript/test -type f) client/typescript/tsconfig.json
	cd client/typescript && $(NODE_BIN)/tsc && $(NODE_BIN)/tsc -p test
	@touch $@

build-typescript: client/typescript/build/.complete

typescript_protoc = rm -rf $(1) && mkdir -p $(1) && $(TOOLS)/bin/protoc --proto_path=proto \
	--plugin=$(NODE_BIN)/protoc-gen-es --es_out=$(1) --es_opt=target=ts,import_extension=js \
	proto/informerd/v1/*.proto

generate-typescript: client/typescript/node_modules/.package-lock.json ## Generate the TypeScript library's messages
	@tests/tools.sh libprotobuf
	$(call typescript_protoc,client/typescript/src/gen)

lint-typescript: build-typescript
	@tests/tools.sh libprotobuf
	$(call typescript_protoc,client/typescript/build/gen)
	diff -rq client/typescript/build/gen client/typescript/src/gen \
		|| { echo 'The generated code is not current: run `make generate-typescript`.' >&2; exit 1; }
	cd client/typescript && $(NODE_BIN)/prettier --check . && $(NODE_BIN)/eslint src test

test-typescript: build tools build-typescript ## Test the TypeScript library
	cd client/typescript && $(TESTENV) node --test --test-timeout=300000 build/*.test.js
