package node

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"informerd/tests/rig"
)

const chartFile = "informerd-chart-*.tgz"

// version is that of the release.
func version(t *testing.T) string {
	before, after, _ := strings.Cut(chartFile, "*")
	return strings.TrimSuffix(strings.TrimPrefix(filepath.Base(released(t, chartFile)), before), after)
}

// install installs or upgrades the packaged chart, with testdata/values.yaml and some more flags.
func (n namespace) install(t *testing.T, flags ...string) {
	t.Helper()
	upgrade := n.flags("upgrade", "--install", "informerd", released(t, chartFile), "--values=testdata/values.yaml")
	rig.Run(t, "", "helm", slices.Concat(upgrade, flags)...)
}

// restarts returns how often each pod's container has restarted.
func (n namespace) restarts(t *testing.T) map[string]int32 {
	all := map[string]int32{}
	for _, pod := range n.pods(t) {
		all[pod.Name] = pod.Status.ContainerStatuses[0].RestartCount
	}
	return all
}

func chart(t *testing.T) {
	platform, team := newNamespace(t, "platform", "restricted"), newNamespace(t, "team", "restricted")
	chain, key, err := cert.GenerateSelfSignedCertKey("informerd.platform.svc", nil, nil)
	rig.Check(t, err)
	platform.apply(t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: tls}, type: kubernetes.io/tls, stringData: {tls.crt: %q, tls.key: %q}}", chain, key))
	team.kubectl(t, "create", "configmap", "informerd-ca", "--from-literal=ca.crt="+string(chain))
	team.apply(t, rig.ReadFile(t, "testdata/writer.yaml"))
	team.apply(t, rig.ReadFile(t, "testdata/reader.yaml"))
	platform.install(t)
	replicas := platform.rolledOut(t, "informerd")
	rig.Equal(t, "the replicas", len(replicas), 2)

	// startClient starts a pod of testdata, unless it is running.
	startClient := func(t *testing.T, name string) {
		address := platform.kubectl(t, "get", "service/informerd", "--output=jsonpath={.spec.clusterIP}")
		team.apply(t, strings.ReplaceAll(rig.ReadFile(t, "testdata/"+name+".yaml"), "CLUSTER_IP", address))
	}

	t.Run("has informerctl", func(t *testing.T) {
		platform.await(t, "v1/configmaps", "exec", "deployment/informerd", "--", "informerctl", "status")
	})
	t.Run("serves a client-go controller", func(t *testing.T) {
		startClient(t, "stock")
		rig.Equal(t, "the pod that answers", team.ask(t), "stock")
		platform.awaitWatcher(t, "v1/configmaps", replicas...)
		team.kubectl(t, "delete", "pod/stock")
	})
	t.Run("serves a queue over TLS", func(t *testing.T) {
		startClient(t, "queue")
		rig.Equal(t, "the pod that answers", team.ask(t), "queue")
	})
	t.Run("takes a new config with no restart", func(t *testing.T) {
		before := platform.restarts(t)
		platform.install(t, `--set-json=caches=[{"resource": "v1/configmaps", "namespaces": ["team"]}, {"resource": "v1/nodes"}]`)
		for _, pod := range replicas {
			platform.await(t, "v1/nodes", "exec", pod, "--", "informerctl", "status")
		}
		rig.Equal(t, "the pods and their restarts", platform.restarts(t), before)
	})
	t.Run("rolls out with no fixed user, and the queue goes on", func(t *testing.T) {
		platform.install(t, "--set=uid=auto")
		for _, pod := range platform.rolledOut(t, "informerd") {
			rig.Equal(t, pod+" is an old pod", slices.Contains(replicas, pod), false)
			platform.await(t, "v1/configmaps", "exec", pod, "--", "informerctl", "status")
		}
		startClient(t, "queue")
		rig.Equal(t, "the pod that answers", team.ask(t), "queue")
	})
	t.Run("shows a mistake in the config in the pod's status", func(t *testing.T) {
		platform.install(t, "--set=replicas=1,limits.idleTimeout=soon")
		platform.await(t, "`soon` is not a duration", "get", "pods", "--output=jsonpath={..terminated.message}")
	})
}
