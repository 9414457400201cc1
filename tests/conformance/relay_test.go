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

// A relay stands between a sidecar and the apiserver, to make the cache lag or go stale, or between
// a driver and a sidecar, to break a connection that both of them outlive.
type relay struct {
	address string

	mu      sync.Mutex
	changed *sync.Cond
	held    bool
	cut     bool
	conns   []net.Conn
}

// relayToCluster also writes a kubeconfig that leads through the relay.
func relayToCluster(t *testing.T, cluster *rig.Cluster, kubeconfig string) *relay {
	r := startRelay(t, strings.TrimPrefix(cluster.Config.Host, "https://"))
	config, err := clientcmd.LoadFromFile(rig.Env(t, "KUBECONFIG"))
	rig.Check(t, err)
	rig.Check(t, clientcmd.ResolveLocalPaths(config))
	for _, entry := range config.Clusters {
		entry.Server = "https://" + r.address
	}
	rig.Check(t, clientcmd.WriteToFile(*config, kubeconfig))
	return r
}

func startRelay(t *testing.T, target string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	r := &relay{address: listener.Addr().String()}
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
			go r.carry(conn, target)
		}
	}()
	return r
}

func (r *relay) carry(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	r.mu.Lock()
	r.conns = append(r.conns, client)
	cut := r.cut
	r.mu.Unlock()
	if cut {
		return
	}
	// When the copy in either direction ends, for any reason, close the connection.
	go func() {
		_, _ = io.Copy(gate{r, client}, server)
		client.Close()
	}()
	_, _ = io.Copy(server, client)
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

// hold keeps back what the server sends.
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
