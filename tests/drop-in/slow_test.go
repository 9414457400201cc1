//go:build slow

package dropin

import (
	"net"
	"regexp"
	"strings"
	"testing"

	"informerd/tests/rig"
)

func TestSlowKubeStateMetricsExportsEveryChange(t *testing.T) {
	l := newLab(t, "kube-state-metrics")
	kubeconfig := l.account("exporter", l.role(readConfigMaps))
	address := rig.FreeAddress(t)
	host, port, err := net.SplitHostPort(address)
	rig.Check(t, err)
	l.start(l.command("", "kube-state-metrics", "--kubeconfig="+kubeconfig, "--host="+host, "--port="+port,
		"--telemetry-host="+host, "--telemetry-port=0", "--namespaces="+l.namespace,
		"--resources=configmaps", "--metric-labels-allowlist=configmaps=[value]"))
	series := regexp.MustCompile(`kube_configmap_labels\{.*configmap="(.+)",label_value="(.+)"\}`)
	l.configMapScenario(func() map[string]string {
		values := map[string]string{}
		for _, match := range series.FindAllStringSubmatch(get("http://"+address+"/metrics"), -1) {
			values[match[1]] = match[2]
		}
		return values
	}).run()
}

func TestSlowJavaOperatorReconcilesEveryChangeOverWebSockets(t *testing.T) {
	l := newLab(t, "java")
	s, kubeconfig := l.operatorScenario()
	log := l.start(l.command(kubeconfig, "java", "-Duser.home="+l.dir, "-Djava.io.tmpdir="+l.dir,
		"-Dorg.slf4j.simpleLogger.logFile=System.out",
		"-Dorg.slf4j.simpleLogger.log.io.fabric8.kubernetes.client.dsl.internal=debug",
		"-classpath", rig.Env(t, "DROP_IN_CLASSPATH"), "WidgetOperator"))
	s.run()
	// fabric8 falls back to a plain watch if a WebSocket is not accepted.
	if !strings.Contains(log(), "WebSocket successfully opened") || strings.Contains(log(), "WatchHTTPManager") {
		t.Fatalf("not every watch used a WebSocket:\n%s", log())
	}
}
