package dropin

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"

	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// startKubelet makes the pod `loud` on a node whose kubelet is a mock on loopback. The pod's log
// has what is sent to the channel. Its commands and its ports repeat each line in upper case.
// None of these streams ends, so whatever arrives from one was not buffered.
func (l *lab) startKubelet(log <-chan string) {
	routes := http.NewServeMux()
	routes.HandleFunc("/containerLogs/", func(w http.ResponseWriter, r *http.Request) {
		for http.NewResponseController(w).Flush() == nil {
			select {
			case line := <-log:
				fmt.Fprintln(w, line)
			case <-r.Context().Done():
				return
			}
		}
	})
	routes.Handle("/exec/", shouter("v4.channel.k8s.io", "stdin", "stdout"))
	routes.Handle("/portForward/", shouter("portforward.k8s.io", "data", "data"))
	server := httptest.NewTLSServer(routes)
	l.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})

	// The node has room for no pod, so the scheduler of another test leaves it alone.
	l.Create(l.t, "/api/v1/nodes", fmt.Sprintf(`metadata: {name: mock}
status:
  addresses: [{type: InternalIP, address: 127.0.0.1}]
  daemonEndpoints: {kubeletEndpoint: {Port: %d}}`, server.Listener.Addr().(*net.TCPAddr).Port))
	l.Create(l.t, l.collection("pods"), `metadata: {name: loud}
spec: {nodeName: mock, containers: [{name: main, image: none}], tolerations: [{operator: Exists}]}`)
	l.Patch(l.t, l.collection("pods/loud/status"), `{"status": {"phase": "Running"}}`)
}

// shouter serves a protocol over SPDY. It copies the lines of one stream to another, in upper case.
func shouter(protocol, from, to string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := httpstream.Handshake(r, w, []string{protocol}); err != nil {
			return
		}
		input, output := make(chan io.Reader, 1), make(chan io.Writer, 1)
		accept := func(stream httpstream.Stream, replied <-chan struct{}) error {
			go func() {
				<-replied
				kind := stream.Headers().Get("streamType")
				if kind == from {
					input <- stream
				}
				if kind == to {
					output <- stream
				}
			}()
			return nil
		}
		connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r, accept)
		if connection == nil {
			return
		}
		defer connection.Close()
		for lines, out := bufio.NewScanner(<-input), <-output; lines.Scan(); {
			fmt.Fprintln(out, strings.ToUpper(lines.Text()))
		}
	}
}
