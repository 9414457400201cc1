package main

// Pods from a dump of a real cluster, in place of the generated ones.

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"strings"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
)

var (
	// ids matches UIDs, container ids and image digests.
	ids = regexp.MustCompile(`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{40,64}\b`)
	// times matches a JSON string that is a time.
	times = regexp.MustCompile(`"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"`)
)

// load replaces all pods with count from a file of `kubectl get pods -A -o json`, and prints how many
// the file has. If those are too few, it adds rounds of copies.
func (c cluster) load(ctx context.Context, path string, count int) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var dump struct{ Items []json.RawMessage }
	if err := json.Unmarshal(text, &dump); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if len(dump.Items) == 0 {
		return fmt.Errorf("%s has no items", path)
	}
	if err := c.clear(ctx); err != nil {
		return err
	}
	err = c.each(count, func(i int) error {
		item := i % len(dump.Items)
		pod, err := copyOf(dump.Items[item], i/len(dump.Items))
		if err != nil {
			return fmt.Errorf("item %d of %s: %w", item, path, err)
		}
		return c.put(ctx, "pods", pod)
	})
	if err != nil {
		return err
	}
	if err := c.awaitApiserver(ctx); err != nil {
		return err
	}
	fmt.Printf("{\"dumped\": %d}\n", len(dump.Items))
	return nil
}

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
	if pod.Kind != "" && pod.Kind != "Pod" || pod.Namespace == "" || pod.Name == "" || pod.UID == "" {
		return nil, fmt.Errorf("%q is not a pod with a namespace, a name and a UID", pod.Name)
	}
	if round > 0 {
		pod.Namespace = fmt.Sprintf("%.50s-copy-%d", pod.Namespace, round)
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

// clear removes every pod, whatever its origin.
func (c cluster) clear(ctx context.Context) error {
	all, err := c.etcd.Get(ctx, "/registry/pods/", etcd.WithPrefix(), etcd.WithKeysOnly())
	if err != nil {
		return err
	}
	return c.each(len(all.Kvs), func(i int) error {
		_, err := c.etcd.Delete(ctx, string(all.Kvs[i].Key))
		return err
	})
}
