// Command etcd is a current etcd for the test control plane. Streaming lists need 3.5.13 or
// later, and conda-forge has only 3.4.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	etcdmain.Main(os.Args)
}
