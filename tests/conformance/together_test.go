package conformance

import (
	"context"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	informerd "informerd/client/go"
	"informerd/tests/rig"
)

var watchGauge = regexp.MustCompile(`(?m)^apiserver_longrunning_requests\{.*,resource="(\w+)".*,verb="WATCH".*\} (\d+)$`)

// openWatches returns the apiserver's own count of open watches, by resource.
func openWatches(t *testing.T, cluster *rig.Cluster) map[string]int {
	status, metrics := cluster.Do(t, http.MethodGet, "/metrics", "", "")
	rig.Equal(t, "the status of /metrics", status, http.StatusOK)
	watches := map[string]int{}
	for _, match := range watchGauge.FindAllStringSubmatch(metrics, -1) {
		count, err := strconv.Atoi(match[2])
		rig.Check(t, err)
		watches[match[1]] += count
	}
	return watches
}

// This test counts all of the apiserver's watches, so it is the one test here that is not parallel,
// and runs before the others.
func TestFourLanguagesShareOneWatchOfEachResource(t *testing.T) {
	cluster := rig.Connect(t)
	operator := rig.Root + "/examples/app-operator"
	rig.Run(t, "", "kubectl", "create", "--filename", operator+"/manifests/crds.yaml")
	rig.Run(t, "", "kubectl", "wait", "--for=condition=Established", "--filename", operator+"/manifests/crds.yaml")
	cluster.Create(t, "/api/v1/namespaces", `metadata: {name: together, labels: {example.com/expose: "true"}}`)
	// The apiserver watches some resources itself.
	before := openWatches(t, cluster)

	// With no config, each cache starts on demand, under whatever spelling reaches it first.
	_, address := rig.Serve(t, "--listen", "127.0.0.1:0")
	start := func(line string) *rig.Process { return rig.Start(t, rig.Shell(line, "INFORMERD_ADDRESS="+address)) }
	haproxyConfig := t.TempDir() + "/haproxy.cfg"
	python := start(rig.Env(t, "EXAMPLE_PYTHON") + " examples/app-operator/app_operator.py")
	typescript := start("node examples/haproxy-config/dist/main.js " + haproxyConfig)
	shell := start(rig.Env(t, "INFORMERCTL_BIN") + ` run announce deploy --owns svc -- sh -c 'echo "deployed $INFORMERD_NAME"'`)

	client, err := informerd.New(informerd.WithAddress(address))
	rig.Check(t, err)
	defer client.Close()
	var services sync.Map
	informer := client.NewInformer(informerd.Query{Resource: "Service"}, informerd.InformerOptions{
		OnAdd: func(service *informerd.Object) { services.Store(service.Name, true) },
	})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- informer.Run(ctx) }()

	// One Application gives all four clients work.
	rig.Run(t, "", "kubectl", "create", "--namespace", "together", "--filename", operator+"/shop.yaml")
	shell.Logged(t, "deployed shop-web")
	rig.Eventually(t, "the Go informer has the operator's Service", func() bool {
		_, added := services.Load("shop-web")
		return added
	})
	cluster.Patch(t, "/api/v1/namespaces/together/services/shop-web", `{"metadata": {"annotations": {"example.com/port": "8080"}}}`)
	rig.Eventually(t, "HAProxy's config has the operator's Service", func() bool {
		config, err := os.ReadFile(haproxyConfig)
		return err == nil && strings.Contains(string(config), "listen together.shop-web")
	})

	want := map[string]int{"applications": 1, "resourcetrackers": 1, "deployments": 1, "services": 1, "namespaces": 1, "endpointslices": 1, "nodes": 1}
	added := map[string]int{}
	// Where the first sync is a list, the watch opens a moment after it.
	rig.Eventually(t, "every resource is watched", func() bool {
		now, all := openWatches(t, cluster), true
		for resource := range want {
			added[resource] = now[resource] - before[resource]
			all = all && added[resource] > 0
		}
		return all
	})
	rig.Equal(t, "watches by resource", added, want)

	for _, controller := range []*rig.Process{python, typescript, shell} {
		controller.Stop(t)
	}
	stop()
	rig.Check(t, <-ended)
}
