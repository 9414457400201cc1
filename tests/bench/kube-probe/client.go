package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// The values of Cache-Status that the measures expect from the listener.
const (
	servedList  = "informerd; hit; detail=list"
	servedWatch = "informerd; hit; detail=watch"
	passedOn    = "informerd; fwd=bypass; detail=path"
)

// encoding says whether a client accepts gzip.
type encoding bool

const (
	plain   encoding = false
	gzipped encoding = true
)

// A client asks for JSON on one HTTP/2 connection of its own, through client-go's transport.
type client struct {
	host string
	http *http.Client
	// cacheStatus is the header that every reply must have. The apiserver sends none.
	cacheStatus string
	// cipher is the TLS cipher suite of the last reply.
	cipher string
}

func apiserver(accepted encoding) *client { return connect(os.Getenv("KUBECONFIG"), accepted, "") }

func listener(kubeconfig, cacheStatus string) *client { return connect(kubeconfig, plain, cacheStatus) }

func connect(kubeconfig string, accepted encoding, cacheStatus string) *client {
	config := must(clientcmd.BuildConfigFromFlags("", kubeconfig))
	config.DisableCompression = accepted == plain
	// A dialer of its own also keeps client-go from sharing the connection with other clients.
	var dialed atomic.Bool
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if dialed.Swap(true) {
			log.Fatalf("the connection to %s was not kept alive", address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return &client{host: config.Host, http: must(rest.HTTPClientFor(config)), cacheStatus: cacheStatus}
}

// open returns the body of a successful reply, once its headers have come.
func (c *client) open(path string) io.ReadCloser {
	request := must(http.NewRequest(http.MethodGet, c.host+path, nil))
	request.Header.Set("Accept", "application/json")
	reply := must(c.http.Do(request))
	status := reply.Header.Get("Cache-Status")
	if reply.StatusCode != http.StatusOK || reply.ProtoMajor != 2 || status != c.cacheStatus {
		log.Fatalf("%s: got %s %s with Cache-Status %q, want HTTP/2.0 200 OK with %q",
			request.URL, reply.Proto, reply.Status, status, c.cacheStatus)
	}
	c.cipher = tls.CipherSuiteName(reply.TLS.CipherSuite)
	return reply.Body
}

// discard reads a reply to its last byte, and returns its size and the time since the request.
func (c *client) discard(path string) (int64, time.Duration) {
	start := time.Now()
	body := c.open(path)
	defer body.Close()
	size := must(io.Copy(io.Discard, body))
	return size, time.Since(start)
}

// list returns the metadata in a list, and the size of its JSON.
func (c *client) list(path string) (metav1.PartialObjectMetadataList, int64) {
	body := c.open(path)
	defer body.Close()
	text := must(io.ReadAll(body))
	var list metav1.PartialObjectMetadataList
	if err := json.Unmarshal(text, &list); err != nil {
		log.Fatalf("%s%s: %v", c.host, path, err)
	}
	return list, int64(len(text))
}

// requireSameCipher ends the program unless the last replies of both came under one cipher suite.
func requireSameCipher(a, b *client) {
	if a.cipher != b.cipher {
		log.Fatalf("%s uses %s, and %s uses %s", a.host, a.cipher, b.host, b.cipher)
	}
}
