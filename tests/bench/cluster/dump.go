package main

// Pods from a dump of a real cluster, in place of the generated ones.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	// ids matches UIDs, container ids and image digests.
	ids = regexp.MustCompile(`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{40,64}\b`)
	// times matches a JSON string that is a time.
	times = regexp.MustCompile(`"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"`)
)

// dump has the pods of one owner together, and the owners in a random order. So its first pods are a
// fair sample, however the file was sorted.
type dump []dumpedPod

type dumpedPod struct {
	json  json.RawMessage
	owner uint32
}

// readDump reads a file of `kubectl get pods -A -o json`.
func readDump(path string) (dump, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var list struct{ Items []json.RawMessage }
	if err := json.Unmarshal(text, &list); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(list.Items) == 0 {
		return nil, fmt.Errorf("%s has no items", path)
	}
	var pods dump
	seen := map[string]bool{}
	for i, item := range list.Items {
		var pod metav1.PartialObjectMetadata
		if err := json.Unmarshal(item, &pod); err != nil {
			return nil, fmt.Errorf("item %d of %s: %w", i, path, err)
		}
		if pod.Kind != "" && pod.Kind != "Pod" || pod.Namespace == "" || pod.Name == "" || pod.UID == "" {
			return nil, fmt.Errorf("item %d of %s is not a pod with a namespace, a name and a UID", i, path)
		}
		name := pod.Namespace + "/" + pod.Name
		if seen[name] {
			return nil, fmt.Errorf("%s has the pod %q twice", path, name)
		}
		seen[name] = true
		owner := pod.UID
		if len(pod.OwnerReferences) > 0 {
			owner = pod.OwnerReferences[0].UID
		}
		pods = append(pods, dumpedPod{item, crc32.ChecksumIEEE([]byte(owner))})
	}
	slices.SortStableFunc(pods, func(a, b dumpedPod) int { return cmp.Compare(a.owner, b.owner) })
	return pods, nil
}

// pod goes on with rounds of copies when the dump runs out.
func (d dump) pod(i int) (*corev1.Pod, error) { return copyOf(d[i%len(d)].json, i/len(d)) }

// copyOf returns a dumped pod as it is in round 0. Each later round has its own namespaces, ids and
// times. Pods that share an owner or an image still do so within their round.
func copyOf(item json.RawMessage, round int) (*corev1.Pod, error) {
	text := string(item)
	if round > 0 {
		text = ids.ReplaceAllStringFunc(text, func(id string) string { return otherID(id, round) })
		text = times.ReplaceAllStringFunc(text, func(quoted string) string { return otherTime(quoted, round) })
	}
	var pod corev1.Pod
	if err := json.Unmarshal([]byte(text), &pod); err != nil {
		return nil, err
	}
	if round > 0 {
		pod.Namespace = fmt.Sprintf("%.40s-%08x-%d", pod.Namespace, crc32.ChecksumIEEE([]byte(pod.Namespace)), round)
	}
	pod.ResourceVersion = ""
	return &pod, nil
}

func otherID(id string, round int) string {
	r := seeded(6+uint64(round), int(crc32.ChecksumIEEE([]byte(id))))
	if strings.Contains(id, "-") {
		return string(r.uid())
	}
	return r.hex(len(id))
}

func otherTime(quoted string, round int) string {
	const layout = `"2006-01-02T15:04:05Z"`
	at, err := time.Parse(layout, quoted)
	if err != nil {
		return quoted
	}
	return at.Add(time.Duration(seeded(6, round).IntN(90*24*3600)) * time.Second).Format(layout)
}
