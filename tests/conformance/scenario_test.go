// Package conformance runs one scenario against every client library. See README.md.
package conformance

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	informerd "informerd/client/go"
	"informerd/tests/rig"
)

var libraries = []string{"go", "rust", "python", "python-asyncio", "typescript"}

var steps = []struct {
	name string
	run  func(*world)
}{
	// This step waits the longest, so it starts first.
	{"streams_outlive_their_token", streamsOutliveTheirToken},
	{"a_call_waits_for_the_sidecar", waitsForTheSidecar},
	{"reads_take_every_option", readsTakeEveryOption},
	{"reads_wait_for_writes_and_refuse_stale_answers", readsAreFresh},
	{"errors_are_typed", errorsAreTyped},
	{"the_largest_objects_arrive", largestObjectsArrive},
	{"a_watch_takes_every_option", watchTakesEveryOption},
	{"an_informer_reports_what_changed_while_the_sidecar_was_down", informerOutlivesTheSidecar},
	{"a_controller_reports_every_outcome", controllerReportsOutcomes},
	{"a_controller_follows_every_source", controllerFollowsSources},
	{"a_controller_rejoins_and_stops_cleanly", controllerRejoinsAndStops},
	{"the_ca_and_the_token_rotate", credentialsRotate},
	{"reads_take_selector_objects_and_several_paths", readsTakeObjectsAndPaths},
	{"an_informer_skips_the_first_snapshot_and_reports_staleness", informerSkipsAndReportsStaleness},
	{"a_raw_watch_reconnects", rawWatchReconnects},
	{"a_controller_takes_every_option_and_says_what_woke_it", controllerTakesEveryOption},
	{"a_restart_brings_every_key_and_a_reconnect_none", controllerRestarts},
	{"a_handler_that_overruns_is_cancelled", handlersTimeOut},
	{"a_single_active_worker_hands_over", controllersHandOver},
	{"a_leader_is_told_before_it_leaves", leadEndsBeforeTheStream},
	{"a_key_stays_text_in_the_log", logsAreEscaped},
	{"finalizer_patches_apply", finalizerPatchesApply},
	{"an_older_server_is_noticed", olderServerIsNoticed},
	{"unknown_values_in_an_item_do_no_harm", itemsTolerateUnknownValues},
	{"consistent_reads_wait_for_every_write", readsAreConsistent},
	{"an_ignored_consistent_is_noticed", ignoredConsistentIsNoticed},
	{"a_watch_is_consistent_until_it_has_synced", consistentEndsWithTheFirstSync},
	{"a_watch_goes_on_from_a_list_and_on_another_replica", watchGoesOnFromAList},
	{"reads_take_expressions", readsTakeExpressions},
	{"an_informer_and_a_controller_take_expressions", streamsTakeExpressions},
	{"an_ignored_expression_is_noticed", ignoredExpressionsAreNoticed},
	{"a_failing_expression_is_logged_once", failuresAreReportedOnce},
	{"counts_follow_the_cache", countsFollowTheCache},
	{"a_live_count_joins_its_streams", liveCountJoinsItsStreams},
	{"pages_are_sorted_and_of_one_snapshot", pagesAreOfOneSnapshot},
	{"a_denied_socket_fails_at_once", deniedSocketFailsAtOnce},
	{"event_vectors", playEvents},
	{"status_vectors", playStatuses},
	{"selector_vectors", playSelectors},
}

func TestConformance(t *testing.T) {
	t.Parallel()
	cluster := rig.Connect(t)
	for _, library := range libraries {
		t.Run(library, func(t *testing.T) {
			t.Parallel()
			command := rig.Env(t, "CONFORMANCE_"+strings.ToUpper(strings.ReplaceAll(library, "-", "_")))
			for i, step := range steps {
				t.Run(step.name, func(t *testing.T) {
					// Steps mostly wait, and each has a namespace and a sidecar of its own.
					t.Parallel()
					w := newWorld(t, cluster, command, fmt.Sprintf("%s-%d", library, i))
					w.library = library
					step.run(w)
				})
			}
		})
	}
}

// A world is what one step has to itself: a namespace, and a sidecar that caches its ConfigMaps
// and Secrets, on a Unix socket and on TCP.
type world struct {
	t         *testing.T
	cluster   *rig.Cluster
	library   string
	command   string
	namespace string
	dir       string
	relay     *relay
	sidecar   *rig.Process
	// unix and tcp are the sidecar's addresses. They stay the same when it starts again.
	unix, tcp string
}

func newWorld(t *testing.T, cluster *rig.Cluster, command, namespace string) *world {
	w := &world{t: t, cluster: cluster, command: command, namespace: namespace, dir: rig.TempDir(t)}
	w.unix, w.tcp = "unix://"+w.file("grpc.sock"), rig.FreeAddress(t)
	w.relay = relayToCluster(t, cluster, w.file("kubeconfig"))
	cluster.Create(t, "/api/v1/namespaces", "metadata: {name: "+namespace+"}")
	rig.WriteFile(t, w.file("config.yaml"), fmt.Sprintf(`
caches:
  - {resource: configmaps, namespaces: [%[1]s]}
  - {resource: secrets, namespaces: [%[1]s]}
`, namespace))
	return w
}

func (w *world) file(name string) string { return filepath.Join(w.dir, name) }

func (w *world) serve(args ...string) {
	w.t.Helper()
	w.sidecar, w.tcp = rig.Serve(w.t, append(args,
		"--kubeconfig", w.file("kubeconfig"), "--config", w.file("config.yaml"), "--listen", w.unix, "--listen", w.tcp)...)
}

func (w *world) driver(address string, env ...string) *driver {
	w.t.Helper()
	return startDriver(w.t, w.command, append(env, "INFORMERD_ADDRESS="+address)...)
}

// client lets the runner itself ask the sidecar.
func (w *world) client() *informerd.Client {
	client, err := informerd.New(informerd.WithAddress(w.unix))
	rig.Check(w.t, err)
	w.t.Cleanup(func() { client.Close() })
	return client
}

// path takes "configmaps" or "configmaps/NAME".
func (w *world) path(tail string) string { return "/api/v1/namespaces/" + w.namespace + "/" + tail }

func (w *world) create(resource, document string) *unstructured.Unstructured {
	w.t.Helper()
	return w.cluster.Create(w.t, w.path(resource), document)
}

// configMap creates a ConfigMap with the label `tier` and the data `count: "0"`.
func (w *world) configMap(name, tier string) *unstructured.Unstructured {
	w.t.Helper()
	return w.create("configmaps", fmt.Sprintf(`{metadata: {name: %s, labels: {tier: %s}}, data: {count: "0"}}`, name, tier))
}

func (w *world) setCount(name string, count int) *unstructured.Unstructured {
	w.t.Helper()
	return w.cluster.Patch(w.t, w.path("configmaps/"+name), fmt.Sprintf(`{"data": {"count": "%d"}}`, count))
}

func (w *world) setLabel(name, key, value string) *unstructured.Unstructured {
	w.t.Helper()
	return w.cluster.Patch(w.t, w.path("configmaps/"+name), fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, key, value))
}

func (w *world) delete(tail string) {
	w.t.Helper()
	w.cluster.Delete(w.t, w.path(tail))
}

// configMaps is a request or a source for the world's ConfigMaps.
func (w *world) configMaps(more fields) fields {
	return with(fields{"resource": "configmaps", "namespace": w.namespace}, more)
}
