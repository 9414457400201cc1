// Package deploy tests deploy/ on a real apiserver. There is no controller-manager or kubelet, so
// it makes each Pod from its template, and runs informerd's container under buildah.
package deploy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	informerd "informerd/client/go"
	"informerd/tests/rig"
)

func get[T any](t *testing.T, cluster *rig.Cluster, path string) *T {
	t.Helper()
	text, err := cluster.Get(t, path).MarshalJSON()
	rig.Check(t, err)
	var object T
	rig.Check(t, json.Unmarshal(text, &object))
	return &object
}

// deploy applies manifests to a new namespace under the restricted Pod Security level, and
// returns the Pod that the apiserver admits for one Deployment.
func deploy(t *testing.T, cluster *rig.Cluster, namespace, manifests, name string) *corev1.Pod {
	t.Helper()
	cluster.Create(t, "/api/v1/namespaces",
		"metadata: {name: "+namespace+", labels: {pod-security.kubernetes.io/enforce: restricted}}")
	rig.Run(t, manifests, "kubectl", "create", "--validate=strict", "--warnings-as-errors", "--filename=-")

	deployment := get[struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}](t, cluster, "/apis/apps/v1/namespaces/"+namespace+"/deployments/"+name)
	return admit(t, cluster, namespace, name, deployment.Spec.Template)
}

// admit creates a Pod in a namespace that must enforce Pod Security.
func admit(t *testing.T, cluster *rig.Cluster, namespace, name string, template corev1.PodTemplateSpec) *corev1.Pod {
	t.Helper()
	pod := corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pods := "/api/v1/namespaces/" + namespace + "/pods"
	create := func(name string) (int, string) {
		pod.Name = name
		text, err := json.Marshal(pod)
		rig.Check(t, err)
		return cluster.Do(t, http.MethodPost, pods, "application/json", string(text))
	}
	if status, reply := create(name); status != http.StatusCreated {
		t.Fatalf("the Pod was refused: %s", reply)
	}
	pod.Spec.HostPID = true
	if _, reply := create("unrestricted"); !strings.Contains(reply, "violates PodSecurity") {
		t.Fatalf("Pod Security is not enforced: %s", reply)
	}
	return get[corev1.Pod](t, cluster, pods+"/"+name)
}

func connect(t *testing.T, options ...informerd.Option) (context.Context, *informerd.Client) {
	client, err := informerd.New(options...)
	rig.Check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(func() {
		cancel()
		client.Close()
	})
	return ctx, client
}

func TestManifestsAreAdmittedAndTheirContainersServe(t *testing.T) {
	cluster := rig.Connect(t)
	image := buildImage(t)
	var requests []corev1.ResourceList
	t.Run("sidecar", func(t *testing.T) { requests = append(requests, sidecarServes(t, cluster, image).Resources.Requests) })
	t.Run("chart", func(t *testing.T) { requests = append(requests, chartServes(t, cluster, image).Resources.Requests) })
	t.Run("sidecar with the Kubernetes API", func(t *testing.T) { sidecarServesKubernetes(t, cluster, image) })
	if len(requests) == 2 {
		rig.Equal(t, "the chart's requests against the sidecar's", requests[1], requests[0])
	}
}

func sidecarServes(t *testing.T, cluster *rig.Cluster, image image) corev1.Container {
	pod := deploy(t, cluster, "shop", rig.Run(t, "", "kubectl", "kustomize", rig.Root+"/deploy/sidecar-example"), "controller")
	sidecar, controller := pod.Spec.InitContainers[0], pod.Spec.Containers[0]
	rig.Equal(t, "restartPolicy", *sidecar.RestartPolicy, corev1.ContainerRestartPolicyAlways)
	cluster.Create(t, "/api/v1/namespaces/shop/configmaps", "metadata: {name: greeting}")
	node := schedule(t, cluster, image, pod)
	requireIn(t, node.serve(t, sidecar).status(t), "v1/configmaps")

	// Find the socket as the controller would, from its variable and its mount.
	rig.Equal(t, "the controller's variable", controller.Env[0].Name, "INFORMERD_ADDRESS")
	mount := controller.VolumeMounts[0]
	socket := filepath.Join(node.volumes, mount.Name, strings.TrimPrefix(controller.Env[0].Value, "unix://"+mount.MountPath))
	info, err := os.Stat(socket)
	rig.Check(t, err)
	owner := info.Sys().(*syscall.Stat_t)
	rig.Equal(t, "the image's user", int64(owner.Uid), *sidecar.SecurityContext.RunAsUser)
	rig.Equal(t, "the Pod has the socket's group", slices.Contains(pod.Spec.SecurityContext.SupplementalGroups, int64(owner.Gid)), true)
	rig.Equal(t, "the socket's mode", info.Mode().Perm(), 0o660)

	ctx, client := connect(t, informerd.WithAddress("unix://"+socket))
	_, _, err = client.Get(ctx, informerd.Query{Resource: "configmaps", Namespace: "shop"}, "greeting")
	rig.Check(t, err)
	return sidecar
}

// installStandIn installs a CRD with no schema, in place of another project's.
func installStandIn(t *testing.T, cluster *rig.Cluster, group, kind string) {
	plural := strings.ToLower(kind) + "s"
	cluster.Create(t, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {plural: %[1]s, kind: %[3]s}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`,
		plural, group, kind))
	rig.Run(t, "", "kubectl", "wait", "--for=condition=Established", "crd/"+plural+"."+group)
}

func chartServes(t *testing.T, cluster *rig.Cluster, image image) corev1.Container {
	installStandIn(t, cluster, "monitoring.coreos.com", "ServiceMonitor")
	installStandIn(t, cluster, "monitoring.coreos.com", "PrometheusRule")
	installStandIn(t, cluster, "cert-manager.io", "Certificate")
	cluster.Create(t, "/api/v1/namespaces",
		"metadata: {name: team, labels: {team: web, pod-security.kubernetes.io/enforce: restricted}}")
	pod := deploy(t, cluster, "platform", render(t), "informerd")

	ca, certificate, key := rig.NewCertificate(t)
	cluster.Create(t, "/api/v1/namespaces/platform/secrets",
		fmt.Sprintf("{metadata: {name: tls}, type: kubernetes.io/tls, stringData: {tls.crt: %q, tls.key: %q}}", certificate, key))
	cluster.Create(t, "/api/v1/namespaces/team/configmaps", "metadata: {name: greeting}")
	rig.Run(t, rig.ReadFile(t, "caller.yaml"), "kubectl", "create", "--filename=-")
	running := schedule(t, cluster, image, pod).serve(t, pod.Spec.Containers[0])
	chartServesKubernetes(t, cluster, image, running, ca)
	status := running.status(t)
	for _, resource := range []string{"v1/configmaps", "apps/v1/deployments", "v1/services"} {
		requireIn(t, status, resource)
	}

	dir := t.TempDir()
	ctx, client := connect(t,
		informerd.WithAddress(running.addresses[7411]),
		informerd.WithCAFile(rig.WriteFile(t, dir+"/ca.crt", ca)),
		informerd.WithTokenFile(rig.WriteFile(t, dir+"/token", cluster.Token(t, "team", "caller", "informerd"))))
	if _, err := client.List(ctx, informerd.Query{Resource: "deployments"}); !errors.Is(err, informerd.ErrPermissionDenied) {
		t.Errorf("a list that the caller has no right to: %v", err)
	}

	// An item shows that the chart's rules are enough for reviews, a cache and a Lease.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var reconciled string
	rig.Check(t, client.Control(ctx, informerd.Queue{
		Name:    "greeter",
		Primary: informerd.Source{Resource: "configmaps", Namespace: "team"},
		Lease:   informerd.Key{Namespace: "team", Name: "leader"},
	}, func(_ context.Context, item *informerd.Item) error {
		reconciled = item.Name
		stop()
		return nil
	}))
	rig.Equal(t, "the item", reconciled, "greeting")
	running.servesEveryMetric(t)
	return pod.Spec.Containers[0]
}
