package node

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"informerd/tests/rig"
)

// An overlay is a copy of deploy/, with a kustomization on top of one of its examples.
type overlay struct {
	namespace
	dir string
}

// newOverlay moves an example to a namespace, with `image` as its controller and a patch to its
// Deployment's spec. The controller may update ConfigMaps and hold Leases.
func newOverlay(t *testing.T, n namespace, example, image, patch string) overlay {
	o := overlay{n, t.TempDir()}
	rig.Check(t, os.CopyFS(o.dir, os.DirFS(rig.Root+"/deploy")))
	o.edit(t, "sidecar-example/config.yaml", "[shop]", `["${POD_NAMESPACE}"]`)
	o.edit(t, "sidecar-example/kustomization.yaml", "namespace: shop", "namespace: "+string(n))
	o.edit(t, "sidecar-example/rbac.yaml", "shop", string(n))
	// The patch goes before the components, as if it were part of the user's own Deployment.
	deployment := o.dir + "/sidecar-example/controller.yaml"
	_, original, _ := strings.Cut(rig.ReadFile(t, deployment), "---\n")
	patched := rig.Run(t, original, "kubectl", "patch", "--local", "--filename=-", "--output=yaml", "--patch=spec: "+patch)
	o.edit(t, "sidecar-example/controller.yaml", original, patched)
	rig.WriteFile(t, o.dir+"/kustomization.yaml",
		fmt.Sprintf("resources: [%s]\nimages: [{name: controller, newName: %s, newTag: test}]", example, image))
	n.apply(t, rig.ReadFile(t, "testdata/writer.yaml"))
	return o
}

func (o overlay) edit(t *testing.T, file, old, replacement string) {
	t.Helper()
	text := rig.ReadFile(t, o.dir+"/"+file)
	rig.Equal(t, file+" has "+old, strings.Contains(text, old), true)
	rig.WriteFile(t, o.dir+"/"+file, strings.ReplaceAll(text, old, replacement))
}

func (o overlay) deploy(t *testing.T) {
	t.Helper()
	o.kubectl(t, "apply", "--kustomize", o.dir)
}

func sidecarExample(t *testing.T) {
	n := newNamespace(t, "example", "restricted")
	n.kubectl(t, "create", "configmap", "greeting")
	newOverlay(t, n, "sidecar-example", "queue", `{template: {spec: {initContainers: [{
		name: own,
		image: "informerd:`+version(t)+`",
		command: [informerctl, get, configmap, greeting, --output=name],
		securityContext: {
			runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, allowPrivilegeEscalation: false,
			capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]}}}`).deploy(t)
	pod := n.rolledOut(t, "controller")[0]
	rig.Equal(t, "the init container's log", n.kubectl(t, "logs", pod, "--container=own"), "configmap/greeting\n")
	rig.Equal(t, "the pod that answers", n.ask(t), pod)
	// This is the command of docs/troubleshooting.md. It shows the controller's queue.
	n.await(t, "answers", "exec", pod, "--container", "informerd", "--", "informerctl", "status")
}

func typoInTheSidecarsConfig(t *testing.T) {
	o := newOverlay(t, newNamespace(t, "typo", "restricted"), "sidecar-example", "queue", "{}")
	o.edit(t, "sidecar-example/config.yaml", "namespaces:", "namespace:")
	o.deploy(t)
	o.await(t, "unknown key `namespace`", "get", "pods", "--output=jsonpath={..initContainerStatuses..terminated.message}")
}

func missingRight(t *testing.T) {
	o := newOverlay(t, newNamespace(t, "forbidden", "restricted"), "sidecar-example", "queue", "{}")
	o.edit(t, "sidecar-example/config.yaml", "v1/configmaps", "v1/services")
	o.deploy(t)
	o.await(t, "may not read", "logs", "deployment/controller", "--container=informerd")
	o.await(t, "Init:0/1", "get", "pods")

	o.edit(t, "sidecar-example/rbac.yaml", "configmaps", "services")
	o.deploy(t)
	o.await(t, "true", "get", "pods", "--output=jsonpath={..initContainerStatuses[0].started}")
}

// The old pod and the new one overlap, each with its own informerd.
func rollingUpdate(t *testing.T) {
	n := newNamespace(t, "rolling", "restricted")
	newOverlay(t, n, "sidecar-example", "queue",
		"{template: {spec: {containers: [{name: controller, env: [{name: LEASE, value: leader}]}]}}}").deploy(t)
	old := n.rolledOut(t, "controller")[0]
	answered := []string{n.ask(t)}

	n.kubectl(t, "rollout", "restart", "deployment/controller")
	// Every question is answered, from before the new pod starts until after the old one has gone.
	eventually(t, "the old pod has gone", func() bool {
		isGone := n.kubectl(t, "get", "pod", old, "--ignore-not-found") == ""
		answered = append(answered, n.ask(t))
		return isGone
	})
	t.Logf("%d questions were answered", len(answered))
	rig.Equal(t, "the pods that answered, in turn", slices.Compact(answered), []string{old, n.rolledOut(t, "controller")[0]})
}

// This follows docs/deploy.md, on a cluster with no other node to roll out to.
func hostNetwork(t *testing.T) {
	o := newOverlay(t, newNamespace(t, "host-network", "privileged"), "sidecar-example", "queue",
		"{strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}, template: {spec: {hostNetwork: true}}}")
	o.edit(t, "sidecar/socket.yaml", "7412", "17412")
	o.deploy(t)
	// With maxUnavailable, a rollout counts as finished before its one pod is ready.
	ready := func() string {
		o.await(t, "1", "get", "deployment/controller", "--output=jsonpath={.status.readyReplicas}")
		return o.rolledOut(t, "controller")[0]
	}
	old := ready()
	o.kubectl(t, "rollout", "restart", "deployment/controller")
	o.kubectl(t, "wait", "--for=delete", "pod/"+old, "--timeout="+patience.String())
	ready()
	rig.Equal(t, "the port on the node", o.pods(t)[0].Spec.InitContainers[0].Ports[0].HostPort, 17412)
	o.ask(t)
}

func unmodifiedController(t *testing.T) {
	n := newNamespace(t, "unmodified", "restricted")
	newOverlay(t, n, "sidecar-kube-example", "stock", "{}").deploy(t)
	pod := n.rolledOut(t, "controller")[0]
	n.awaitWatcher(t, "v1/configmaps", pod)
	rig.Equal(t, "the pod that answers", n.ask(t), pod)
}

func controllerRuntimeExample(t *testing.T) {
	const config = rig.Root + "/examples/bundle-operator/config"
	n := newNamespace(t, "bundle-system", "restricted")
	// An image with no tag would be pulled.
	n.apply(t, strings.Replace(n.kubectl(t, "kustomize", config), "image: bundle-operator", "image: bundle-operator:test", 1))
	pod := n.rolledOut(t, "bundle-operator")[0]
	n.kubectl(t, "apply", "--filename", config+"/samples")
	n.await(t, `{"colour":"teal","size":"small"}`, "get", "configmap/settings", "--output=jsonpath={.data}")
	n.kubectl(t, "patch", "configmap/overrides", "--patch=data: {colour: red}")
	n.await(t, "red", "get", "configmap/settings", "--output=jsonpath={.data.colour}")
	n.awaitWatcher(t, "example.informerd.dev/v1/bundles", pod)
}
