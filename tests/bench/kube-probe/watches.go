package main

import (
	"encoding/json"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
)

// holdWatches watches all pods from the present version, on a connection for each watch. It keeps
// the watches open until its standard input ends.
func holdWatches(count int, connect func() *client) {
	present, _ := apiserver(plain).list("/api/v1/pods?limit=1")
	path := "/api/v1/pods?watch=true&resourceVersion=" + present.ResourceVersion
	var watches []io.ReadCloser
	for range count {
		watches = append(watches, connect().open(path))
	}
	figures{}.print()
	for _, watch := range watches {
		var event struct{ Type string }
		if err := json.NewDecoder(watch).Decode(&event); err != nil || event.Type != "MODIFIED" {
			log.Fatalf("a watch got %q in place of the change: %v", event.Type, err)
		}
	}
	figures{}.print()
	must(io.Copy(io.Discard, os.Stdin))
}

// openWatches reads the apiserver's own gauge, which includes its internal watches.
func openWatches() float64 {
	body := apiserver(plain).open("/metrics")
	defer body.Close()
	var open float64
	for line := range strings.Lines(string(must(io.ReadAll(body)))) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), "} ")
		if strings.HasPrefix(series, "apiserver_longrunning_requests{") &&
			strings.Contains(series, `,resource="pods"`) && strings.Contains(series, `verb="WATCH"`) {
			open += must(strconv.ParseFloat(value, 64))
		}
	}
	return open
}
