package main

// The templates: pods of Deployments that differ in containers, environment, probes and
// volumes. Each goes through the apiserver once, for its defaults and managedFields.

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	etcd "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	templateCount  = 200
	namespaceCount = 50
	templateIP     = "10.0.0.1"
)

type templates []*corev1.Pod

// templates returns the pod templates. They are kept in etcd, outside the apiserver's prefix, from
// one command to the next.
func (c cluster) templates(ctx context.Context) (templates, error) {
	api, err := typedv1.NewForConfig(c.config)
	if err != nil {
		return nil, err
	}
	const prefix = "/bench/templates/"
	kept, err := c.etcd.Get(ctx, prefix, etcd.WithPrefix())
	if err != nil {
		return nil, err
	}
	all := make(templates, templateCount)
	for i := range all {
		if i < len(kept.Kvs) {
			all[i] = &corev1.Pod{}
			if err := all[i].Unmarshal(kept.Kvs[i].Value); err != nil {
				return nil, err
			}
			continue
		}
		if all[i], err = admit(ctx, api, template(i)); err != nil {
			return nil, err
		}
		value, err := all[i].Marshal()
		if err != nil {
			return nil, err
		}
		if _, err := c.etcd.Put(ctx, fmt.Sprintf("%s%04d", prefix, i), string(value)); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// admit creates a pod as its ReplicaSet would, reports it running as a kubelet would, and deletes it.
func admit(ctx context.Context, api typedv1.CoreV1Interface, pod *corev1.Pod) (*corev1.Pod, error) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}}
	_, err := api.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	pods := api.Pods(pod.Namespace)
	if pod, err = pods.Create(ctx, pod, metav1.CreateOptions{FieldManager: "kube-controller-manager"}); err != nil {
		return nil, err
	}
	markRunning(pod)
	if pod, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{FieldManager: "kubelet"}); err != nil {
		return nil, err
	}
	return pod, pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
}

func namespace(i int) string { return "team-" + words[i%namespaceCount] }

func template(i int) *corev1.Pod {
	r := seeded(1, i)
	app, hash := r.word()+"-"+r.word(), r.suffix(10)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:    namespace(i),
			GenerateName: app + "-" + hash + "-",
			Labels: map[string]string{
				"app.kubernetes.io/name":    app,
				"app.kubernetes.io/part-of": r.word(),
				"app.kubernetes.io/version": fmt.Sprintf("%d.%d.%d", r.IntN(5), r.IntN(40), r.IntN(10)),
				"pod-template-hash":         hash,
			},
			Annotations: map[string]string{"checksum/config": r.hex(64)},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app + "-" + hash, UID: r.uid(),
				Controller: new(true), BlockOwnerDeletion: new(true),
			}},
		},
		Spec: corev1.PodSpec{ServiceAccountName: app, Containers: []corev1.Container{container(r, app, 4+r.IntN(13))}},
	}
	if r.IntN(4) == 0 {
		pod.Spec.Containers = append(pod.Spec.Containers, container(r, r.word(), r.IntN(4)))
	}
	if r.IntN(2) == 0 {
		pod.Annotations["prometheus.io/scrape"] = "true"
		pod.Annotations["prometheus.io/port"] = fmt.Sprint(9000 + r.IntN(100))
	}
	if r.IntN(3) == 0 {
		pod.Spec.NodeSelector = map[string]string{"pool": r.word()}
	}
	if r.IntN(2) == 0 {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.ScheduleAnyway,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": app}},
		}}
	}
	for v := range r.IntN(3) {
		name := fmt.Sprintf("%s-%d", r.word(), v)
		source := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: app + "-" + name}}
		if r.IntN(2) == 0 {
			reference := corev1.LocalObjectReference{Name: app + "-" + r.suffix(10)}
			source = corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: reference}}
		}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		main := &pod.Spec.Containers[0]
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/etc/" + name})
	}
	return pod
}

func container(r random, name string, variables int) corev1.Container {
	port := 3000 + r.Int32N(6000)
	memory := resource.MustParse(fmt.Sprintf("%dMi", 64*(1+r.IntN(15))))
	cpu := resource.MustParse(fmt.Sprintf("%dm", 50*(1+r.IntN(19))))
	c := corev1.Container{
		Name:  name,
		Image: fmt.Sprintf("registry.example/%s/%s:%s", r.word(), name, r.hex(12)),
		Ports: []corev1.ContainerPort{{Name: r.word(), ContainerPort: port}},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": cpu, "memory": memory},
			Limits:   corev1.ResourceList{"memory": memory},
		},
	}
	probe := func(path string) *corev1.Probe {
		get := &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}, PeriodSeconds: 5 + r.Int32N(25)}
	}
	c.ReadinessProbe = probe("/ready")
	if r.IntN(2) == 0 {
		c.LivenessProbe = probe("/healthz")
	}
	if r.IntN(2) == 0 {
		c.SecurityContext = &corev1.SecurityContext{RunAsUser: new(1000 + r.Int64N(9000)), ReadOnlyRootFilesystem: new(true)}
	}
	for range variables {
		variable := corev1.EnvVar{Name: strings.ToUpper(r.word() + "_" + r.word() + "_" + r.word())}
		switch r.IntN(5) {
		case 0:
			secret := corev1.LocalObjectReference{Name: name + "-" + r.word()}
			variable.ValueFrom = &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: secret, Key: r.word()}}
		case 1:
			variable.Value = fmt.Sprintf("http://%s.%s.svc:%d", r.word(), namespace(r.Int()), 3000+r.IntN(6000))
		case 2:
			variable.Value = r.hex(24)
		case 3:
			variable.Value = fmt.Sprint(r.IntN(10000))
		default:
			variable.Value = r.word()
		}
		c.Env = append(c.Env, variable)
	}
	return c
}

func markRunning(pod *corev1.Pod) {
	now, status := metav1.Now(), &pod.Status
	status.Phase, status.StartTime = corev1.PodRunning, &now
	status.PodIP, status.PodIPs = templateIP, []corev1.PodIP{{IP: templateIP}}
	status.HostIP, status.HostIPs = templateIP, []corev1.HostIP{{IP: templateIP}}
	for _, kind := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: "True", LastTransitionTime: now})
	}
	for _, c := range pod.Spec.Containers {
		repository, _, _ := strings.Cut(c.Image, ":")
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Ready: true, Started: new(true), Image: c.Image,
			ImageID:            fmt.Sprintf("%s@sha256:%x", repository, sha256.Sum256([]byte(c.Image))),
			State:              corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
			AllocatedResources: c.Resources.Requests, Resources: &c.Resources,
		})
	}
}
