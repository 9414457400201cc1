package dropin

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"informerd/tests/rig"
	"k8s.io/client-go/rest"
)

// A proxy stands between informerd and the apiserver. It ends watches in two ways that the apiserver
// itself takes many minutes to show.
type proxy struct {
	url, caFile string
	// ownToken is what informerd sends for its caches. Any other watch is one that it passed on.
	ownToken string

	mu      sync.Mutex
	watches map[*watch]bool
}

// A watch is an open stream of events.
type watch struct {
	resource string
	opened   time.Time
	// isShortened means that informerd passed the watch on for 10 s only.
	isOwn, isShortened bool

	mu      sync.Mutex
	events  *io.PipeWriter
	isMuted bool
}

func startProxy(t *testing.T, config *rest.Config) *proxy {
	target, err := url.Parse(config.Host)
	rig.Check(t, err)
	trust, err := rest.TLSConfigFor(rest.AnonymousClientConfig(config))
	rig.Check(t, err)
	p := &proxy{ownToken: "Bearer " + config.BearerToken, watches: map[*watch]bool{}}
	// Each restart of informerd breaks connections, which is no news.
	quiet := log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:        func(request *httputil.ProxyRequest) { request.SetURL(target) },
		Transport:      &http.Transport{TLSClientConfig: trust, DisableCompression: true, MaxIdleConnsPerHost: 64},
		ModifyResponse: p.follow,
		ErrorLog:       quiet,
	})
	ca, certificate, key := rig.NewCertificate(t)
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	rig.Check(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}}
	server.Config.ErrorLog = quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	p.url, p.caFile = server.URL, rig.WriteFile(t, filepath.Join(t.TempDir(), "ca.crt"), ca)
	return p
}

// follow takes over the body of a watch, and copies it an event at a time.
func (p *proxy) follow(reply *http.Response) error {
	request := reply.Request
	if !request.URL.Query().Has("watch") || reply.StatusCode != http.StatusOK {
		return nil
	}
	w := &watch{
		resource:    path.Base(request.URL.Path),
		opened:      time.Now(),
		isOwn:       request.Header.Get("Authorization") == p.ownToken,
		isShortened: request.URL.Query().Get("timeoutSeconds") == "10",
	}
	next := nextLine
	if strings.Contains(reply.Header.Get("Content-Type"), "protobuf") {
		next = nextFrame
	}
	body := reply.Body
	reply.Body, w.events = io.Pipe()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watches[w] = true
	go func() {
		defer body.Close()
		for events := bufio.NewReader(body); ; {
			event, err := next(events)
			w.mu.Lock()
			if err == nil && !w.isMuted {
				_, err = w.events.Write(event)
			}
			w.mu.Unlock()
			if err != nil {
				w.events.CloseWithError(err)
				break
			}
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.watches, w)
	}()
	return nil
}

func nextLine(events *bufio.Reader) ([]byte, error) { return events.ReadBytes('\n') }

func nextFrame(events *bufio.Reader) ([]byte, error) {
	length, err := events.Peek(4)
	if err != nil {
		return nil, err
	}
	frame := make([]byte, 4+binary.BigEndian.Uint32(length))
	_, err = io.ReadFull(events, frame)
	return frame, err
}

// each calls a function on every open watch, between two of its events.
func (p *proxy) each(do func(*watch)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for w := range p.watches {
		w.mu.Lock()
		do(w)
		w.mu.Unlock()
	}
}

// expire hides from informerd's caches whatever a function changes, and then tells them that their
// versions are too old. Only a list can then show them those changes.
func (p *proxy) expire(change func()) {
	p.each(func(w *watch) { w.isMuted = w.isOwn })
	change()
	p.each(func(w *watch) {
		if w.isMuted {
			// A failure means that informerd has left this watch already.
			_, _ = io.WriteString(w.events, `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1",`+
				`"status":"Failure","message":"too old resource version","reason":"Expired","code":410}}`+"\n")
			w.events.Close()
		}
	})
}

// timeOut cleanly ends the watches of a resource that informerd passed on and did not shorten, as
// the apiserver would after 5 to 60 minutes. client-go would take an earlier end for a failure.
func (p *proxy) timeOut(resource string) {
	p.each(func(w *watch) {
		if w.resource == resource && !w.isOwn && !w.isShortened && time.Since(w.opened) > 2*time.Second {
			w.events.Close()
		}
	})
}
