package conformance

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"informerd/tests/rig"
)

// A relay stands between a sidecar and the apiserver, to make the cache lag or go stale.
type relay struct {
	mu      sync.Mutex
	changed *sync.Cond
	held    bool
	cut     bool
	conns   []net.Conn
}

// startRelay also writes a kubeconfig that leads through the relay.
func startRelay(t *testing.T, cluster *rig.Cluster, kubeconfig string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	config, err := clientcmd.LoadFromFile(rig.Env(t, "KUBECONFIG"))
	rig.Check(t, err)
	rig.Check(t, clientcmd.ResolveLocalPaths(config))
	for _, entry := range config.Clusters {
		entry.Server = "https://" + listener.Addr().String()
	}
	rig.Check(t, clientcmd.WriteToFile(*config, kubeconfig))

	r := &relay{}
	r.changed = sync.NewCond(&r.mu)
	t.Cleanup(func() {
		listener.Close()
		r.sever()
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go r.carry(conn, strings.TrimPrefix(cluster.Config.Host, "https://"))
		}
	}()
	return r
}

func (r *relay) carry(sidecar net.Conn, address string) {
	defer sidecar.Close()
	apiserver, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer apiserver.Close()
	r.mu.Lock()
	r.conns = append(r.conns, sidecar)
	cut := r.cut
	r.mu.Unlock()
	if cut {
		return
	}
	// When the copy in either direction ends, for any reason, close the connection.
	go func() {
		_, _ = io.Copy(gate{r, sidecar}, apiserver)
		sidecar.Close()
	}()
	_, _ = io.Copy(apiserver, sidecar)
}

type gate struct {
	relay *relay
	to    io.Writer
}

func (g gate) Write(data []byte) (int, error) {
	g.relay.mu.Lock()
	for g.relay.held {
		g.relay.changed.Wait()
	}
	g.relay.mu.Unlock()
	return g.to.Write(data)
}

// hold keeps back what the apiserver sends.
func (r *relay) hold() { r.set(true, false) }

// sever closes every connection, and those to come.
func (r *relay) sever() { r.set(false, true) }

func (r *relay) heal() { r.set(false, false) }

func (r *relay) set(held, cut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held, r.cut = held, cut
	r.changed.Broadcast()
	if cut {
		for _, conn := range r.conns {
			conn.Close()
		}
		r.conns = nil
	}
}
