package main

// The generated cluster's owners. As in real clusters, most have one pod and a few have hundreds, and
// a quarter of all pods belong to DaemonSets.

import (
	"bytes"
	"fmt"
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	daemonSets = 5
	// Every block of this many pods fills nodesInBlock nodes, with 20 pods each.
	podsInBlock  = 500
	nodesInBlock = 25
)

// generated has the owner of each pod.
type generated struct {
	templates templates
	owners    []int
}

func generate(templates templates, count int) generated {
	var owners []int
	r := seeded(7, 0)
	owner, replicas := daemonSets-1, 0
	for i := range count {
		if daemon := i % podsInBlock / nodesInBlock; daemon < daemonSets {
			owners = append(owners, daemon)
			continue
		}
		if replicas == 0 {
			owner++
			replicas = r.replicas()
		}
		owners = append(owners, owner)
		replicas--
	}
	return generated{templates, owners}
}

// replicas is 1 for three owners in five. The rest have a Pareto distribution.
func (r random) replicas() int {
	if r.IntN(5) < 3 {
		return 1
	}
	return int(min(300, 2/math.Pow(1-r.Float64(), 0.8)))
}

// template returns the pod template of an owner: one of the shared ones, with its own namespace,
// revision, UID and image versions.
func (g generated) template(owner int) *corev1.Pod {
	r, pod := seeded(8, owner), g.templates[owner%len(g.templates)].DeepCopy()
	pod.Namespace = fmt.Sprintf("%s-%d", pod.Namespace, owner/len(g.templates))
	reference, revision, uid := &pod.OwnerReferences[0], r.suffix(10), r.uid()
	reference.Name = strings.Replace(reference.Name, pod.Labels["pod-template-hash"], revision, 1)
	pod.GenerateName = reference.Name + "-"
	pod.Labels["pod-template-hash"] = revision
	pod.Annotations["checksum/config"] = r.hex(64)
	replaceInManagedFields(pod, string(reference.UID), string(uid))
	reference.UID = uid
	for c := range pod.Spec.Containers {
		repository, _, _ := strings.Cut(pod.Spec.Containers[c].Image, ":")
		image := repository + ":" + r.hex(12)
		pod.Spec.Containers[c].Image = image
		pod.Status.ContainerStatuses[c].Image = image
		pod.Status.ContainerStatuses[c].ImageID = repository + "@sha256:" + r.hex(64)
	}
	return pod
}

func replaceInManagedFields(pod *corev1.Pod, from, to string) {
	for _, entry := range pod.ManagedFields {
		entry.FieldsV1.SetRawBytes(bytes.ReplaceAll(entry.FieldsV1.GetRawBytes(), []byte(from), []byte(to)))
	}
}
