package main

// The questions, and their answers as plain Go works them out from the apiserver's pods.

import (
	"context"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// restartingFilter finds the pods with a container that keeps restarting.
const restartingFilter = `has(object.status.containerStatuses) &&
	object.status.containerStatuses.exists(c, c.restartCount > 100)`

func isRestarting(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.RestartCount > 100
	})
}

const credentialPattern = "(?i)(password|token)$"

// credentialFilter finds the pods with a credential written out in their environment.
const credentialFilter = `object.spec.containers.exists(c, has(c.env) &&
	c.env.exists(e, has(e.value) && e.name.matches('` + credentialPattern + `')))`

var credentialName = regexp.MustCompile(credentialPattern)

func hasCredential(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool {
			return e.Value != "" && credentialName.MatchString(e.Name)
		})
	})
}

const (
	nodePath = ".spec.nodeName"
	// restartsPath is what each of the benchmark's changes raises by one.
	restartsPath = ".status.containerStatuses[0].restartCount"
)

// versions has the resource version of each pod, by its namespace and name.
type versions map[string]string

// groups has the number of pods with each value. Those with none are under "".
type groups map[string]uint64

type model struct {
	all, restarting, withCredential versions
	byNode, byRestarts              groups
	// created is in seconds since the epoch.
	created map[string]int64
}

func readModel() model {
	m := model{versions{}, versions{}, versions{}, groups{}, groups{}, map[string]int64{}}
	pods := apiserver().CoreV1().Pods("")
	options := metav1.ListOptions{Limit: 2000}
	for {
		page := must(pods.List(context.Background(), options))
		for i := range page.Items {
			m.add(&page.Items[i])
		}
		if page.Continue == "" {
			return m
		}
		options.Continue = page.Continue
	}
}

func (m model) add(pod *corev1.Pod) {
	key := pod.Namespace + "/" + pod.Name
	m.all[key] = pod.ResourceVersion
	if isRestarting(pod) {
		m.restarting[key] = pod.ResourceVersion
	}
	if hasCredential(pod) {
		m.withCredential[key] = pod.ResourceVersion
	}
	m.byNode[pod.Spec.NodeName]++
	restarts := ""
	if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 {
		restarts = strconv.Itoa(int(statuses[0].RestartCount))
	}
	m.byRestarts[restarts]++
	m.created[key] = pod.CreationTimestamp.Unix()
}
