package dropin

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"informerd/tests/rig"
)

const readConfigMaps = `{apiGroups: [""], resources: [configmaps], verbs: [list, watch]}`

// Each Deployment must become one scheduled pod, and the garbage collector must remove the pod of a
// Deployment that was deleted.
func TestControllerManagerAndSchedulerKeepWorkingAndKeepTheirLeases(t *testing.T) {
	l := newLab(t, "control-plane")
	l.Create(t, "/api/v1/nodes", "metadata: {name: roomy}\nstatus: {allocatable: {pods: 100}}")
	programs := map[string][]string{
		"kube-controller-manager": {
			"--kubeconfig=" + l.account("controller-manager", "cluster-admin"),
			"--flex-volume-plugin-dir=" + l.path("plugins"),
		},
		"kube-scheduler": {
			"--kubeconfig=" + l.account("scheduler", "system:kube-scheduler", "system:volume-scheduler"),
		},
	}
	for name, flags := range programs {
		l.start(l.command("", name, append(flags, "--secure-port=0", "--leader-elect-retry-period=1s",
			"--leader-elect-lease-duration=5m", "--leader-elect-renew-deadline=4m")...))
	}

	terms := map[string]string{}
	s := scenario{
		lab:     l,
		objects: "/apis/apps/v1/namespaces/control-plane/deployments",
		// No kubelet reports on the node, or makes a pod ready, or stops one.
		document: func(name, value string) string {
			return fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {
				"selector": {"matchLabels": {"app": %[1]q}},
				"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
				"template": {"metadata": {"labels": {"app": %[1]q, "value": %q}}, "spec": {
					"containers": [{"name": "main", "image": "none"}],
					"tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 0}}}}`, name, value)
		},
		// The scheduler watches ReplicaSets and pods too.
		watches: map[string]float64{"deployments": 1, "replicasets": 2, "pods": 2},
		view: func() map[string]string {
			values := map[string]string{}
			for _, pod := range l.list(l.collection("pods")) {
				app := pod.Metadata.Labels["app"]
				values[app] += pod.Metadata.Labels["value"]
				if pod.Spec.NodeName != "roomy" {
					values[app] += " (not scheduled)"
				}
			}
			return values
		},
		check: func() {
			for name := range programs {
				term := l.renewedTerm(name)
				if terms[name] == "" {
					terms[name] = term
				}
				rig.Equal(t, "term of "+name, term, terms[name])
			}
		},
	}
	s.run()
	l.until("the cache has served the lists that follow a relist", func() bool { return l.served("list") > 0 })
}

// renewedTerm waits until a Lease is renewed, and returns its holder and when that acquired it.
func (l *lab) renewedTerm(name string) string {
	spec := func() map[string]any {
		lease := l.Get(l.t, "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/"+name)
		return lease.Object["spec"].(map[string]any)
	}
	before := spec()["renewTime"]
	l.until(name+" renews its Lease", func() bool { return spec()["renewTime"] != before })
	term := spec()
	rig.Equal[any](l.t, "transitions of "+name, term["leaseTransitions"], 0.0)
	return fmt.Sprint(term["holderIdentity"], " since ", term["acquireTime"])
}

func TestKopfHandlesEveryChange(t *testing.T) {
	l := newLab(t, "kopf")
	s, kubeconfig := l.operatorScenario()
	s.events = l.start(l.command(kubeconfig, rig.Env(t, "DROP_IN_KOPF"), "-B", "-m", "kopf", "run",
		"--standalone", "--namespace=kopf", "programs/kopf_operator.py"))
	s.run()
}

func TestPythonInformerGetsEveryChange(t *testing.T) {
	runInformer(newLab(t, "python"), rig.Env(t, "DROP_IN_PYTHON"), "programs/informer.py")
}

func TestNodeInformerGetsEveryChange(t *testing.T) {
	runInformer(newLab(t, "node"), "node", "programs/informer.mjs")
}

// runInformer tests a script that prints the events of the ConfigMaps in a namespace.
func runInformer(l *lab, interpreter, script string) {
	events := l.start(l.command(l.account("informer", l.role(readConfigMaps)), interpreter, script, l.namespace))
	s := l.configMapScenario(func() map[string]string { return latest(events()) })
	s.events = events
	s.run()
}

func (l *lab) configMapScenario(view func() map[string]string) *scenario {
	return &scenario{
		lab: l, objects: l.collection("configmaps"), document: labelled("v1", "ConfigMap"),
		watches: map[string]float64{"configmaps": 1}, view: view,
	}
}

// operatorScenario installs the resource widgets.NAMESPACE.test, and returns a kubeconfig for its
// operator. That must copy each widget's value to `status.seen`, and hold a finalizer on it.
func (l *lab) operatorScenario() (*scenario, string) {
	group := l.namespace + ".test"
	l.Create(l.t, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", `metadata: {name: widgets.`+group+`}
spec:
  group: `+group+`
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`)
	widgets := "/apis/" + group + "/v1/namespaces/" + l.namespace + "/widgets"
	l.until("widgets are served and can be discovered", func() bool {
		status, _ := l.Do(l.t, http.MethodGet, widgets, "", "")
		_, groups := l.Do(l.t, http.MethodGet, "/apis", "", "")
		_, resources := l.Do(l.t, http.MethodGet, "/apis/"+group+"/v1", "", "")
		return status == http.StatusOK && strings.Contains(groups, group) && strings.Contains(resources, `"Widget"`)
	})
	role := l.role(`{apiGroups: [` + group + `], resources: [widgets, widgets/status], verbs: ["*"]}`)
	return &scenario{
		lab: l, objects: widgets, document: labelled(group+"/v1", "Widget"),
		watches: map[string]float64{"widgets": 1},
		view: func() map[string]string {
			values := map[string]string{}
			for _, widget := range l.list(widgets) {
				values[widget.Metadata.Name] = widget.Status.Seen
			}
			return values
		},
	}, l.account("operator", role)
}
