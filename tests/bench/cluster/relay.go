package main

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

// relay forces a relist. It serves HTTP/2 on loopback to the holder of the kubeconfig that it
// writes. A line on standard input cuts the connections and holds new requests; the next line
// releases them, and gives the first watch a version so old that the apiserver answers 410. It
// prints a line when it listens, and after each step.
func relay(config *rest.Config, kubeconfig string) error {
	upstream, err := url.Parse(config.Host)
	if err != nil {
		return err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(config))
	if err != nil {
		return err
	}
	var gate sync.RWMutex
	var expire atomic.Bool
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			gate.RLock()
			defer gate.RUnlock()
			r.SetURL(upstream)
			query := r.Out.URL.Query()
			if query.Has("watch") && !query.Has("sendInitialEvents") && expire.Swap(false) {
				query.Set("resourceVersion", "1")
				r.Out.URL.RawQuery = query.Encode()
			}
		},
	})
	// httptest's own certificate is a CA, which rustls refuses from a server.
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return err
	}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.EnableHTTP2 = true
	server.StartTLS()

	err = clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{"relay": {Server: server.URL, CertificateAuthorityData: chain}},
		AuthInfos:      map[string]*api.AuthInfo{"relay": {Token: config.BearerToken}},
		Contexts:       map[string]*api.Context{"relay": {Cluster: "relay", AuthInfo: "relay"}},
		CurrentContext: "relay",
	}, kubeconfig)
	if err != nil {
		return err
	}
	fmt.Println("{}")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		gate.Lock()
		server.CloseClientConnections()
		fmt.Println("{}")
		lines.Scan()
		expire.Store(true)
		gate.Unlock()
		fmt.Println("{}")
	}
	return nil
}
