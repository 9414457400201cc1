package node

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"informerd/tests/rig"
)

// patience is the deadline of every wait. The guest's processor is emulated.
const patience = 10 * time.Minute

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// tryKubectl returns all that kubectl printed.
func tryKubectl(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, "kubectl", args...).CombinedOutput()
	return string(output), err
}

// awaitOutput runs kubectl until it succeeds with some text in its output.
func awaitOutput(t *testing.T, text string, args ...string) {
	t.Helper()
	var output string
	defer func() {
		if t.Failed() {
			t.Logf("its last output:\n%s", output)
		}
	}()
	eventually(t, fmt.Sprintf("kubectl %s prints %q", args, text), func() bool {
		var err error
		output, err = tryKubectl(args...)
		return err == nil && strings.Contains(output, text)
	})
}

// A namespace belongs to one test.
type namespace string

// newNamespace makes one that enforces a Pod Security level. At the end of the test its pods are
// deleted, so that they take no time from the next one's.
func newNamespace(t *testing.T, name, level string) namespace {
	n := namespace(name)
	n.apply(t, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: %s}}}", name, level))
	t.Cleanup(func() {
		if t.Failed() {
			for _, command := range []string{"describe pods", "logs --selector=!none --all-containers --prefix --ignore-errors --tail=30"} {
				output, _ := tryKubectl(n.flags(strings.Fields(command)...)...)
				t.Logf("kubectl %s:\n%s", command, output)
			}
		}
		if output, err := tryKubectl("delete", "namespace", name, "--wait=false"); err != nil {
			t.Errorf("%v: %s", err, output)
		}
	})
	return n
}

func (n namespace) flags(args ...string) []string {
	return slices.Concat([]string{"--namespace=" + string(n)}, args)
}

func (n namespace) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return rig.Run(t, "", "kubectl", n.flags(args...)...)
}

func (n namespace) apply(t *testing.T, manifests string) {
	t.Helper()
	// A document that starts with a brace would be taken for JSON.
	rig.Run(t, "---\n"+manifests, "kubectl", n.flags("apply", "--filename=-")...)
}

func (n namespace) await(t *testing.T, text string, args ...string) {
	t.Helper()
	awaitOutput(t, text, n.flags(args...)...)
}

// pods returns those that are not being deleted.
func (n namespace) pods(t *testing.T) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	rig.Check(t, json.Unmarshal([]byte(n.kubectl(t, "get", "pods", "--output=json")), &list))
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// rolledOut waits for a Deployment's pods, and returns their names. The namespace must have no others.
func (n namespace) rolledOut(t *testing.T, deployment string) (names []string) {
	t.Helper()
	n.kubectl(t, "rollout", "status", "deployment/"+deployment, "--timeout="+patience.String())
	for _, pod := range n.pods(t) {
		names = append(names, pod.Name)
	}
	return names
}

// ask gives the namespace's controller a new question, and returns the name of the pod that answers.
func (n namespace) ask(t *testing.T) string {
	t.Helper()
	question := fmt.Sprint(time.Now().UnixNano())
	n.apply(t, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: quiz}, data: {question: %q}}", question))
	n.await(t, question, "get", "configmap/quiz", "--output=jsonpath={.data.answer}")
	return n.kubectl(t, "get", "configmap/quiz", "--output=jsonpath={.data.by}")
}

// watchers returns the number of watchers of each cached resource, from informerctl in some pods.
func (n namespace) watchers(t *testing.T, pods ...string) map[string]int {
	t.Helper()
	all := map[string]int{}
	for _, pod := range pods {
		var status struct {
			Caches []struct {
				Resource string
				Watchers int
			}
		}
		output := n.kubectl(t, "exec", pod, "--container=informerd", "--", "informerctl", "status", "--wait=5m", "--output=json")
		rig.Check(t, json.Unmarshal([]byte(output), &status))
		for _, cache := range status.Caches {
			all[cache.Resource] += cache.Watchers
		}
	}
	return all
}

// awaitWatcher waits until one of some pods' informerds serves a watch of a resource from its cache.
func (n namespace) awaitWatcher(t *testing.T, resource string, pods ...string) {
	t.Helper()
	eventually(t, "informerd has a watcher of "+resource, func() bool { return n.watchers(t, pods...)[resource] > 0 })
}
