# client-go's leader election, which the end-to-end tests set against informerd's.

test-rust: $(TOOLS)/bin/elector

$(TOOLS)/bin/elector: tests/elector/main.go tests/go.mod
	go -C tests build -ldflags='-s -w' -o $@ ./elector
