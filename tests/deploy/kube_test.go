package deploy

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"informerd/tests/rig"
)

// kubectl stands in for a container's program. It has no kubeconfig, so it uses client-go's
// in-cluster configuration. It returns the output, and the log with each reply's headers.
func (c container) kubectl(t *testing.T, to server, args ...string) (output, log string) {
	t.Helper()
	rig.Equal(t, "the container's apiserver", c.env["KUBERNETES_SERVICE_HOST"], "127.0.0.1")
	number, err := strconv.Atoi(c.env["KUBERNETES_SERVICE_PORT"])
	rig.Check(t, err)
	address := to.addresses[int32(number)]
	_, port, err := net.SplitHostPort(address)
	rig.Check(t, err)
	c.env = maps.Clone(c.env)
	c.env["KUBERNETES_SERVICE_PORT"] = port
	// Without in-cluster files, kubectl would try whatever listens on localhost:8080.
	c.env["KUBERNETES_MASTER"] = "http://" + address

	var stdout, stderr bytes.Buffer
	// The user is not informerd's.
	cmd := c.command(append(kubectlMounts(t), "--user=1000:1000"), append([]string{"/kubectl", "--v=8"}, args...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		t.Fatalf("kubectl %s: %v\n%s", args, err, &stderr)
	}
	return stdout.String(), stderr.String()
}

// kubectlMounts brings kubectl into an empty image. It needs no library, but may name a loader.
func kubectlMounts(t *testing.T) []string {
	path, err := exec.LookPath("kubectl")
	rig.Check(t, err)
	binary, err := elf.Open(path)
	rig.Check(t, err)
	defer binary.Close()
	mounts := []string{"--volume=" + path + ":/kubectl:ro"}
	if section := binary.Section(".interp"); section != nil {
		name, err := section.Data()
		rig.Check(t, err)
		loader := strings.TrimRight(string(name), "\x00")
		mounts = append(mounts, "--volume="+loader+":"+loader+":ro")
	}
	return mounts
}

func requireIn(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("no %q in:\n%s", part, text)
	}
}

// readsFromTheCache requires that the cache answers a list with the ConfigMap `greeting` in it.
func (c container) readsFromTheCache(t *testing.T, from server, namespace string) {
	t.Helper()
	output, log := c.kubectl(t, from, "get", "--raw=/api/v1/namespaces/"+namespace+"/configmaps?resourceVersion=0")
	requireIn(t, output, `"name":"greeting"`)
	requireIn(t, log, "Cache-Status: informerd; hit; detail=list")
}

// seesAKey tells whether any of a container's mounts has a private key, whoever may read it.
func (c container) seesAKey(t *testing.T) (found bool) {
	for _, source := range c.sources {
		rig.Check(t, filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && strings.Contains(rig.ReadFile(t, path), "PRIVATE KEY") {
				found = true
			}
			return err
		}))
	}
	return found
}

func sidecarServesKubernetes(t *testing.T, cluster *rig.Cluster, image image) {
	// The example's own namespace is taken by the example that it builds on.
	manifests := strings.ReplaceAll(rig.Run(t, "", "kubectl", "kustomize", rig.Root+"/deploy/sidecar-kube-example"), "shop", "store")
	pod := deploy(t, cluster, "store", manifests, "controller")
	cluster.Create(t, "/api/v1/namespaces/store/configmaps", "metadata: {name: greeting}")
	node := schedule(t, cluster, image, pod)
	links, sidecar := pod.Spec.InitContainers[0], pod.Spec.InitContainers[1]

	// There is no busybox image here, so the host's program runs. A reboot runs it a second time.
	args := slices.Clone(links.Command[1:])
	args[slices.Index(args, links.VolumeMounts[0].MountPath)] = filepath.Join(node.volumes, links.VolumeMounts[0].Name)
	rig.Run(t, "", links.Command[0], args...)
	rig.Run(t, "", links.Command[0], args...)

	running := node.serve(t, sidecar)
	controller := node.create(t, pod.Spec.Containers[0])
	controller.readsFromTheCache(t, running, "store")
	rig.Equal(t, "the sidecar sees its key", node.create(t, sidecar).seesAKey(t), true)
	rig.Equal(t, "the controller sees a key", controller.seesAKey(t), false)

	// This names no namespace, so it takes the ServiceAccount's.
	_, log := controller.kubectl(t, running, "get", "configmaps", "--output=name")
	requireIn(t, log, "/api/v1/namespaces/store/configmaps?")

	// A review is a write, and its reply has the token's own id.
	review := []string{"auth", "whoami", "--output=jsonpath={.status.userInfo}"}
	before, log := controller.kubectl(t, running, review...)
	requireIn(t, before, "system:serviceaccount:store:controller")
	requireIn(t, log, "Cache-Status: informerd; fwd=bypass; detail=write")
	for _, volume := range pod.Spec.Volumes {
		if volume.Projected != nil {
			node.fill(t, volume)
		}
	}
	if after, _ := controller.kubectl(t, running, review...); after == before {
		t.Fatalf("the controller still has its old token: %s", after)
	}

	// The controller keeps the ca.crt that it started with.
	running.stop()
	controller.readsFromTheCache(t, node.serve(t, sidecar), "store")
}

func TestComponentsReachEveryContainerOfEveryWorkload(t *testing.T) {
	cluster := rig.Connect(t)
	cluster.Create(t, "/api/v1/namespaces", "metadata: {name: workloads}")
	dir := t.TempDir()
	rig.Check(t, os.CopyFS(dir, os.DirFS(rig.Root+"/deploy")))
	rig.WriteFile(t, dir+"/workloads.yaml", rig.ReadFile(t, "workloads.yaml"))
	rig.WriteFile(t, dir+"/kustomization.yaml", "namespace: workloads\nresources: [workloads.yaml]\ncomponents: [sidecar, sidecar-kube]")
	// One edit moves both ends to another port.
	listener := dir + "/sidecar-kube/listener.yaml"
	rig.WriteFile(t, listener, strings.Replace(rig.ReadFile(t, listener), `"7443"`, `"17443"`, 1))
	socket := dir + "/sidecar/socket.yaml"
	rig.WriteFile(t, socket, strings.Replace(rig.ReadFile(t, socket), "7412", "17412", 1))
	manifests := rig.Run(t, "", "kubectl", "kustomize", dir)
	rig.Equal(t, "the uses of the admin port in two workloads", strings.Count(manifests, "17412"), 8)
	rig.Equal(t, "the uses of any admin port", strings.Count(manifests, "7412"), 8)
	rig.Run(t, manifests, "kubectl", "create", "--validate=strict", "--warnings-as-errors", "--filename=-")

	// The pod's part of the three kinds has the same form.
	describe := func(path string) map[string]string {
		spec := get[appsv1.DaemonSet](t, cluster, "/apis/apps/v1/namespaces/workloads/"+path).Spec.Template.Spec
		all := map[string]string{}
		for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
			var parts []string
			for _, variable := range c.Env {
				if variable.ValueFrom == nil {
					parts = append(parts, variable.Name+"="+variable.Value)
				}
			}
			for _, mount := range c.VolumeMounts {
				parts = append(parts, mount.MountPath)
			}
			slices.Sort(parts)
			all[c.Name] = strings.Join(parts, " ")
		}
		return all
	}
	const address = " INFORMERD_ADDRESS=unix:///run/informerd/grpc.sock"
	const pointed = "/run/informerd /run/informerd-ca/ca.crt /run/informerd-token " + accountPath +
		address + " KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=17443"
	want := map[string]string{
		"account-links": "/links",
		"informerd": "/etc/informerd /run/informerd /var/lib/informerd" + address +
			" INFORMERD_KUBE_DIR=/var/lib/informerd INFORMERD_KUBE_LISTEN=127.0.0.1:17443",
		"bare": pointed,
	}
	rig.Equal(t, "the StatefulSet", describe("statefulsets/operator"), want)
	// An init container gets the socket, and keeps the real apiserver.
	want["after-informerd"] = "/run/informerd" + address
	want["empty"], want["furnished"] = pointed, "/own "+pointed+" OWN=kept"
	rig.Equal(t, "the DaemonSet", describe("daemonsets/agent"), want)
	rig.Equal(t, "a workload with no label", describe("deployments/unlabelled"), map[string]string{"bare": ""})
}

// chartServesKubernetes follows the chart's notes, to point a Pod at the running service.
func chartServesKubernetes(t *testing.T, cluster *rig.Cluster, image image, running server, ca string) {
	notes := rig.Run(t, "", "helm", slices.Concat([]string{"install", "--dry-run=client"}, helmTemplate[1:])...)
	_, advice, _ := strings.Cut(notes, "this to the pod:\n\n")
	var spec corev1.PodSpec
	rig.Check(t, yaml.UnmarshalStrict([]byte(advice), &spec))
	rig.Equal(t, "the containers in the notes", len(spec.Containers), 1)
	requireIn(t, rig.ReadFile(t, rig.Root+"/docs/deploy.md"), advice)

	informerd := get[corev1.Pod](t, cluster, "/api/v1/namespaces/platform/pods/informerd").Spec
	spec.ServiceAccountName, spec.SecurityContext = "caller", informerd.SecurityContext
	spec.Containers[0].Image, spec.Containers[0].SecurityContext = "controller", informerd.Containers[0].SecurityContext
	cluster.Create(t, "/api/v1/namespaces/team/configmaps", fmt.Sprintf("{metadata: {name: informerd-ca}, data: {ca.crt: %q}}", ca))
	pod := admit(t, cluster, "team", "caller", corev1.PodTemplateSpec{Spec: spec})
	caller := schedule(t, cluster, image, pod).create(t, pod.Spec.Containers[0])

	// Go from the Pod's variables through the Service and the NetworkPolicy to the container's port.
	service := get[corev1.Service](t, cluster, "/api/v1/namespaces/platform/services/informerd")
	rig.Equal(t, "the host", caller.env["KUBERNETES_SERVICE_HOST"], service.Name+"."+service.Namespace+".svc")
	rig.Equal(t, "the Service's affinity", service.Spec.SessionAffinity, corev1.ServiceAffinityClientIP)
	port := only(t, service.Spec.Ports, func(p corev1.ServicePort) bool { return fmt.Sprint(p.Port) == caller.env["KUBERNETES_SERVICE_PORT"] })
	rig.Equal(t, "the protocol in the port's name", strings.Split(port.Name, "-")[0], "https")
	policy := get[networkingv1.NetworkPolicy](t, cluster, "/apis/networking.k8s.io/v1/namespaces/platform/networkpolicies/informerd")
	only(t, policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool { return *rule.Ports[0].Port == port.TargetPort })
	target := only(t, informerd.Containers[0].Ports, func(p corev1.ContainerPort) bool { return p.Name == port.TargetPort.StrVal })
	caller.env["KUBERNETES_SERVICE_HOST"], caller.env["KUBERNETES_SERVICE_PORT"] = "127.0.0.1", fmt.Sprint(target.ContainerPort)

	caller.readsFromTheCache(t, running, "team")
}

func only[T any](t *testing.T, items []T, fits func(T) bool) T {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !fits(item) })
	if len(found) != 1 {
		t.Fatalf("%d of these fit, and one should: %+v", len(found), items)
	}
	return found[0]
}

func TestChartServesNoKubernetesAPIUnlessAsked(t *testing.T) {
	required := []string{"template", rig.Root + "/deploy/chart", "--set=caches[0].resource=v1/pods,tls.secretName=tls"}
	standard := rig.Run(t, "", "helm", required...)
	for _, part := range []string{"7443", "https-kube", "--kube", "sessionAffinity"} {
		rig.Equal(t, "the default has "+part, strings.Contains(standard, part), false)
	}
	// An upgrade with --reuse-values has no such key.
	rig.Equal(t, "the manifests with no `kube`", rig.Run(t, "", "helm", append(required, "--set=kube=null")...), standard)
}
