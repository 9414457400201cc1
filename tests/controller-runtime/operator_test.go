package controllerruntime

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"informerd/tests/rig"
)

const (
	example  = rig.Root + "/examples/bundle-operator"
	bundles  = 6
	sources  = 5
	episodes = 8
)

// installExample builds the example in a new module outside the checkout, by the commands in the
// cache's README. It returns that program, and one without the lines that name the cache.
func installExample(t *testing.T) (ours, stock string) {
	dir := t.TempDir()
	for _, part := range []string{"api", "cmd", "internal"} {
		rig.Check(t, os.CopyFS(filepath.Join(dir, part), os.DirFS(filepath.Join(example, part))))
	}
	root, err := filepath.Abs(rig.Root)
	rig.Check(t, err)
	readme := rig.ReadFile(t, root+"/client/controller-runtime/README.md")
	install := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(readme)[1]
	run := func(script string) { rig.Run(t, "", "sh", "-ec", `cd "$0"; CLONE=$1; `+script, dir, root) }
	run("go mod init informerd/examples/bundle-operator\n" + install + "go build -o ours ./cmd")

	main := filepath.Join(dir, "cmd/main.go")
	added := regexp.MustCompile(`(?m)^.*informerdcache.*\n`)
	source := rig.ReadFile(t, main)
	rig.Equal(t, "lines that name the cache", len(added.FindAllString(source, -1)), 2)
	rig.WriteFile(t, main, added.ReplaceAllString(source, ""))
	run("go build -o stock ./cmd")
	return filepath.Join(dir, "ours"), filepath.Join(dir, "stock")
}

func TestTheSameOperatorEndsInTheSameStateOnBothCaches(t *testing.T) {
	t.Parallel()
	seed, err := strconv.ParseUint(os.Getenv("SEED"), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	t.Logf("SEED=%d", seed)
	random := rand.New(rand.NewPCG(seed, 0))

	ours, stock := installExample(t)
	rig.Run(t, "", "kubectl", "apply", "-k", example+"/config")
	rig.Run(t, "", "kubectl", "wait", "--for=condition=Established", "-f", example+"/config/crd")
	l := newLab(t)
	twin := newLab(t)
	upstream, kubeconfig := l.upstreamRelay()
	l.serve("--kubeconfig", kubeconfig)
	// Both operators have only the rights that the example's manifests give.
	account := accountKubeconfig(t, "bundle-system", "bundle-operator")
	start := func(program, namespace string) *rig.Process {
		cmd := exec.Command(program)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+account, "WATCH_NAMESPACE="+namespace, "INFORMERD_ADDRESS="+l.relay.address)
		operator := rig.Start(t, cmd)
		operator.Logged(t, "Starting workers")
		return operator
	}
	operator := start(ours, l.namespace)
	start(stock, twin.namespace)

	faults := []struct{ begin, end func() }{
		{func() {}, func() {}},
		{l.kill, func() { l.serve("--kubeconfig", kubeconfig) }},
		{func() { l.relay.lead("") }, func() { l.relay.lead(l.serverAddress) }},
		{func() { upstream.lead("") }, func() { upstream.lead(l.apiserver()) }},
	}
	model := world{sources: map[string]map[string]string{}, bundles: map[string][]string{}}
	change := func(count int) {
		for range count {
			model.change(random, l, twin)
			time.Sleep(time.Duration(random.IntN(10)) * time.Millisecond)
		}
	}
	// No random change touches this Bundle, so none can hide that a fault has lost its reconcile.
	model.bundles["quiet"] = []string{"absent"}
	for _, each := range []*lab{twin, l} {
		applyBundle(each, "quiet", model.bundles["quiet"])
	}
	for episode := range episodes {
		fault := faults[episode%len(faults)]
		change(5 + random.IntN(15))
		fault.begin()
		change(5 + random.IntN(10))
		spoil(twin, "quiet")
		spoil(l, "quiet")
		fault.end()
		// No change follows, so nothing can mend a reconcile that was lost.
		for _, each := range []*lab{twin, l} {
			deadline := time.Now().Add(rig.Patience)
			for !maps.Equal(stateOf(each), model.outcome()) && time.Now().Before(deadline) {
				time.Sleep(50 * time.Millisecond)
			}
			rig.Equal(t, fmt.Sprintf("%s after episode %d", each.namespace, episode), stateOf(each), model.outcome())
		}
	}
	rig.Eventually(t, "informerd serves both kinds", func() bool {
		caches := l.caches()
		return len(caches) == 2 && caches[0].Watchers == 1 && caches[1].Watchers == 1
	})
	operator.Stop(t)
}

func accountKubeconfig(t *testing.T, namespace, account string) string {
	cluster := rig.Connect(t)
	dir := t.TempDir()
	ca := rig.WriteFile(t, filepath.Join(dir, "ca.crt"), string(cluster.Config.CAData))
	return rig.WriteFile(t, filepath.Join(dir, "kubeconfig"), fmt.Sprintf(`
current-context: it
contexts: [{name: it, context: {cluster: it, user: it}}]
clusters: [{name: it, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: it, user: {token: %q}}]`, cluster.Config.Host, ca, cluster.Token(t, namespace, account)))
}

// A world is what the test has written to each lab.
type world struct {
	sources map[string]map[string]string
	bundles map[string][]string
}

// change makes one random change in each lab.
func (w world) change(random *rand.Rand, labs ...*lab) {
	anySource := func() string { return fmt.Sprint("source-", random.IntN(sources)) }
	source := anySource()
	bundle := fmt.Sprint("bundle-", random.IntN(bundles))
	value := strconv.Itoa(random.IntN(1000))
	var write func(*lab)
	switch random.IntN(6) {
	case 0:
		w.sources[source] = map[string]string{"value": value}
		write = func(l *lab) { l.write(source, value, "") }
	case 1:
		delete(w.sources, source)
		write = func(l *lab) { l.delete(source) }
	case 2, 3:
		w.bundles[bundle] = []string{source, anySource()}
		write = func(l *lab) { applyBundle(l, bundle, w.bundles[bundle]) }
	case 4:
		write = func(l *lab) { l.delete(bundle) }
	case 5:
		write = func(l *lab) { spoil(l, bundle) }
	}
	for _, l := range labs {
		write(l)
	}
}

// spoil changes a Bundle's ConfigMap, and takes away its owner. Only the old version then says whom
// the change concerns.
func spoil(l *lab, name string) {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"data": {"value": "spoilt"}, "metadata": {"ownerReferences": null}}`))
	rig.Check(l.t, client.IgnoreNotFound(l.api.Patch(l.t.Context(), &corev1.ConfigMap{ObjectMeta: l.meta(name)}, patch)))
}

func applyBundle(l *lab, name string, sources []string) {
	bundle := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.informerd.dev/v1",
		"kind":       "Bundle",
		"metadata":   map[string]any{"namespace": l.namespace, "name": name},
	}}
	rig.Check(l.t, unstructured.SetNestedStringSlice(bundle.Object, sources, "spec", "sources"))
	rig.Check(l.t, l.api.Apply(l.t.Context(), client.ApplyConfigurationFromUnstructured(bundle), client.FieldOwner("test")))
}

func summary(data map[string]string, missing []string, owner string, isObserved bool) string {
	return fmt.Sprintf("data=%v missing=%v owner=%s observed=%t", data, missing, owner, isObserved)
}

// outcome is the state that a correct operator reaches, by the name of each Bundle.
func (w world) outcome() map[string]string {
	state := map[string]string{}
	for name, sources := range w.bundles {
		data := map[string]string{}
		var missing []string
		for _, source := range sources {
			if w.sources[source] == nil {
				missing = append(missing, source)
			}
			maps.Copy(data, w.sources[source])
		}
		state[name] = summary(data, missing, name, true)
	}
	return state
}

// stateOf reads a lab's Bundles and their ConfigMaps from the apiserver.
func stateOf(l *lab) map[string]string {
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "example.informerd.dev/v1", "kind": "BundleList"}}
	rig.Check(l.t, l.api.List(l.t.Context(), list, client.InNamespace(l.namespace)))
	state := map[string]string{}
	for _, bundle := range list.Items {
		var merged corev1.ConfigMap
		rig.Check(l.t, client.IgnoreNotFound(l.api.Get(l.t.Context(), l.key(bundle.GetName()), &merged)))
		var owners []string
		for _, owner := range merged.OwnerReferences {
			owners = append(owners, owner.Name)
		}
		missing, _, err := unstructured.NestedStringSlice(bundle.Object, "status", "missing")
		rig.Check(l.t, err)
		observed, _, err := unstructured.NestedInt64(bundle.Object, "status", "observedGeneration")
		rig.Check(l.t, err)
		state[bundle.GetName()] = summary(merged.Data, missing, strings.Join(owners, ","), observed == bundle.GetGeneration())
	}
	return state
}
