package main

// The objects of the workload. Each is a function of its number alone, so every run has the same.

import (
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// pod copies its owner's template, with its own name, ids, addresses and times.
func (g generated) pod(i int) (*corev1.Pod, error) {
	r, pod := seeded(2, i), g.template(g.owners[i])
	created := r.time()
	pod.Name, pod.UID, pod.ResourceVersion = pod.GenerateName+uniqueSuffix(i), r.uid(), ""
	pod.CreationTimestamp = created

	node := seeded(3, i/podsInBlock*nodesInBlock+i%nodesInBlock)
	hostIP, podIP := node.ip(), r.ip()
	pod.Spec.NodeName = "node-" + node.hex(12)
	mountToken(pod, "kube-api-access-"+r.suffix(5))

	status := &pod.Status
	status.StartTime = &created
	status.HostIP, status.HostIPs[0].IP = hostIP, hostIP
	status.PodIP, status.PodIPs[0].IP = podIP, podIP
	for c := range status.Conditions {
		status.Conditions[c].LastTransitionTime = r.after(created, 30)
	}
	for c := range status.ContainerStatuses {
		container := &status.ContainerStatuses[c]
		container.ContainerID = "containerd://" + r.hex(64)
		container.State.Running.StartedAt = r.after(created, 30)
		for _, mount := range pod.Spec.Containers[c].VolumeMounts {
			mounted := corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly}
			if mount.ReadOnly {
				mounted.RecursiveReadOnly = new(corev1.RecursiveReadOnlyDisabled)
			}
			container.VolumeMounts = append(container.VolumeMounts, mounted)
		}
	}
	for m := range pod.ManagedFields {
		pod.ManagedFields[m].Time = new(r.after(created, 30))
	}
	replaceInManagedFields(pod, templateIP, podIP)
	return pod, nil
}

// uniqueSuffix looks random, and differs for each of the first 27^5 numbers.
func uniqueSuffix(i int) string {
	var suffix [5]byte
	n := i * 7_368_787 // Coprime to 27.
	for digit := range suffix {
		suffix[digit] = suffixAlphabet[n%len(suffixAlphabet)]
		n /= len(suffixAlphabet)
	}
	return string(suffix[:])
}

// mountToken adds what ServiceAccount admission, which this control plane lacks, gives every pod.
func mountToken(pod *corev1.Pod, name string) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{DefaultMode: new(int32(0o644)), Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{ExpirationSeconds: new(int64(3607)), Path: "token"}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
				Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
				{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}},
			}}},
		}},
	}})
	mount := corev1.VolumeMount{Name: name, ReadOnly: true, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}
	for c := range pod.Spec.Containers {
		pod.Spec.Containers[c].VolumeMounts = append(pod.Spec.Containers[c].VolumeMounts, mount)
	}
}

// restarted returns the pod as after a restart of its first container. Its randomness is unseeded,
// so that the result always differs from the stored pod.
func restarted(pod *corev1.Pod) *corev1.Pod {
	r, now := seeded(4, rand.Int()), metav1.Now()
	if len(pod.Status.ContainerStatuses) == 0 {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{}}
	}
	status := &pod.Status.ContainerStatuses[0]
	status.RestartCount++
	status.ContainerID = "containerd://" + r.hex(64)
	status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
	for c, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady || condition.Type == corev1.ContainersReady {
			pod.Status.Conditions[c].LastTransitionTime = now
		}
	}
	if last := len(pod.ManagedFields) - 1; last >= 0 {
		pod.ManagedFields[last].Time = &now
	}
	return pod
}

func randomConfigMap(i int) *corev1.ConfigMap {
	r := seeded(5, i)
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace(i), Name: "blob-" + uniqueSuffix(i), UID: r.uid(), CreationTimestamp: r.time(),
		},
		BinaryData: map[string][]byte{"blob": r.bytes(16 << 10)},
	}
}

// largeSecret returns a new version of one Secret, which has nothing in common with the last.
func largeSecret() *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "large", UID: seeded(9, 0).uid()},
		Data:       map[string][]byte{"blob": seeded(9, rand.Int()).bytes(750_000)},
	}
}
