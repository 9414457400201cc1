package main

// The objects of the workload. Each is a function of its number alone, so every run has the same.

import (
	"bytes"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// pod copies a template, with its own name, ids, addresses and times. Pods come in rollouts
// of 50 from one template, and every 500 fill 25 nodes with 20 each.
func (t templates) pod(i int) *corev1.Pod {
	r, pod := seeded(2, i), t[i/50%len(t)].DeepCopy()
	created := r.time()
	pod.Name, pod.UID, pod.ResourceVersion = pod.GenerateName+uniqueSuffix(i), r.uid(), ""
	pod.CreationTimestamp = created

	node := seeded(3, i/500*25+i%25)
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
		entry := &pod.ManagedFields[m]
		entry.Time = new(r.after(created, 30))
		entry.FieldsV1.SetRawBytes(bytes.ReplaceAll(entry.FieldsV1.GetRawBytes(), []byte(templateIP), []byte(podIP)))
	}
	return pod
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
	status := &pod.Status.ContainerStatuses[0]
	status.RestartCount++
	status.ContainerID = "containerd://" + r.hex(64)
	status.State.Running.StartedAt = now
	for c, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady || condition.Type == corev1.ContainersReady {
			pod.Status.Conditions[c].LastTransitionTime = now
		}
	}
	pod.ManagedFields[len(pod.ManagedFields)-1].Time = &now
	return pod
}

func randomConfigMap(i int) *corev1.ConfigMap {
	r, data := seeded(5, i), make([]byte, 16<<10)
	for b := range data {
		data[b] = byte(r.Uint32())
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace(i), Name: "blob-" + uniqueSuffix(i), UID: r.uid(), CreationTimestamp: r.time(),
		},
		BinaryData: map[string][]byte{"blob": data},
	}
}
