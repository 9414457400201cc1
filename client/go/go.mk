# The Go library, and the lint of the Go tests in tests/.

# With cgo off, every Go program here shares one build of the standard library.
export CGO_ENABLED := 0

# buf runs in tests/, whose go.mod pins the plugins.
GO_GENERATE = cd tests && $(TOOLS)/bin/buf generate ../proto --template ../client/go/buf.gen.yaml --output

.PHONY: generate-go test-go lint-go go-driver
TESTS += test-go
LINTS += lint-go

generate-go: ## Write the Go stubs from proto/
	tests/tools.sh buf
	rm -rf client/go/informerdv1
	$(GO_GENERATE) ../client/go

test-go: ## Test the Go library
	go -C client/go test ./...

lint-go:
	tests/tools.sh buf
	rm -rf $(TOOLS)/generated-go
	$(GO_GENERATE) $(TOOLS)/generated-go
	diff -r client/go/informerdv1 $(TOOLS)/generated-go/informerdv1 || { echo 'run: make generate-go'; exit 1; }
	! gofmt -l client/go tests/rig tests/conformance tests/deploy tests/elector | grep .
	go -C client/go vet ./...
	go -C tests vet ./...

go-driver:
	go -C client/go build -o $(TOOLS)/bin/conformance-go ./internal/driver

export CONFORMANCE_GO := $(TOOLS)/bin/conformance-go
test-conformance: go-driver
