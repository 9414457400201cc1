package controllerruntime

import (
	"io"
	"net"
	"sync"
	"testing"

	"informerd/tests/rig"
)

// A relay carries TCP connections on loopback, so that a test can cut them or send them elsewhere.
type relay struct {
	address string

	mu     sync.Mutex
	target string
	conns  []net.Conn
}

func startRelay(t *testing.T, target string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	r := &relay{address: listener.Addr().String(), target: target}
	t.Cleanup(func() {
		listener.Close()
		r.lead("")
	})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			r.carry(conn)
		}
	}()
	return r
}

func (r *relay) carry(near net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.target == "" {
		near.Close()
		return
	}
	far, err := net.Dial("tcp", r.target)
	if err != nil {
		near.Close()
		return
	}
	r.conns = append(r.conns, near, far)
	pipe := func(to, from net.Conn) {
		// However the copy ends, the connection is over.
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go pipe(near, far)
	go pipe(far, near)
}

// lead cuts every connection, and leads new ones to a target. With "" it refuses them.
func (r *relay) lead(target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target = target
	for _, conn := range r.conns {
		conn.Close()
	}
	r.conns = nil
}
