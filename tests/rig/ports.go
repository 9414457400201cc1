package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
)

var (
	firstPort  = rand.Int32N(20000)
	portsTried atomic.Int32
)

// FreeAddress returns an address on loopback, for a server that starts later or starts again. Its
// port is below those that the kernel hands out, so no connection takes it while the server is down.
func FreeAddress(t *testing.T) string {
	for range 1000 {
		address := fmt.Sprint("127.0.0.1:", 12000+(firstPort+portsTried.Add(1))%20000)
		if listener, err := net.Listen("tcp", address); err == nil {
			Check(t, listener.Close())
			return address
		}
	}
	t.Fatal("no port on loopback is free")
	return ""
}
