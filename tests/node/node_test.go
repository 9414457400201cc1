// Package node runs the files of `make dist` on a real kubelet. The kubelet, containerd and kube-proxy
// run in a QEMU guest, whose network reaches only this test's apiserver.
package node

import "testing"

func TestOnANode(t *testing.T) {
	bootGuest(t, startControlPlane(t))

	t.Run("the sidecar example serves a controller and its init container", sidecarExample)
	t.Run("a typo in the config shows in the pod's status", typoInTheSidecarsConfig)
	t.Run("a missing right shows in the log and heals", missingRight)
	t.Run("a rolling update hands the Lease over once", rollingUpdate)
	t.Run("a rollout with hostNetwork finishes", hostNetwork)
	t.Run("a client-go controller reads from the sidecar", unmodifiedController)
	t.Run("the controller-runtime example reconciles", controllerRuntimeExample)
	t.Run("the chart", chart)
}
