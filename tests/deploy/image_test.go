package deploy

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"informerd/tests/rig"
)

// policy replaces /etc/containers/policy.json, which only a system-wide buildah installs.
const policy = "--signature-policy=" + rig.Root + "/tests/deploy/policy.json"

// An image is the Dockerfile's last stage, in a store of its own.
type image struct{ flags []string }

func buildImage(t *testing.T) image {
	dir := rig.TempDir(t)
	i := image{[]string{"--root", dir + "/root", "--runroot", dir + "/run", "--storage-driver", "vfs"}}
	binary := rig.WriteFile(t, dir+"/build/informerd", rig.ReadFile(t, rig.Env(t, "STATIC_INFORMERD")))
	rig.Check(t, os.Chmod(binary, 0o755))
	i.buildah(t, "build", policy, "--isolation", "chroot", "--pull-never", "--build-context", "build="+dir+"/build",
		"--file", rig.Root+"/deploy/Dockerfile", "--tag", "informerd", dir+"/build")
	return i
}

func (i image) buildah(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(rig.Run(t, "", "buildah", slices.Concat(i.flags, args)...))
}

// A container is one of a Pod's, running on the host's network.
type container struct {
	// volumes has a directory for each of the Pod's volumes.
	volumes string
	// addresses has the loopback address that stands in for each containerPort.
	addresses map[int32]string
}

// run does a kubelet's part: it gives the container its arguments, its volumes and the Pod's
// credentials, and waits until its probes pass. The user is the image's own.
func (i image) run(t *testing.T, cluster *rig.Cluster, pod *corev1.Pod, spec corev1.Container) container {
	c := container{rig.TempDir(t), map[int32]string{}}
	for _, volume := range pod.Spec.Volumes {
		fillVolume(t, cluster, pod.Namespace, volume, filepath.Join(c.volumes, volume.Name))
	}
	account := filepath.Join(c.volumes, "serviceaccount")
	rig.WriteFile(t, account+"/token", cluster.Token(t, pod.Namespace, pod.Spec.ServiceAccountName))
	rig.WriteFile(t, account+"/ca.crt", string(cluster.Config.CAData))
	rig.WriteFile(t, account+"/namespace", pod.Namespace)
	apiserver, err := url.Parse(cluster.Config.Host)
	rig.Check(t, err)

	args := slices.Concat(i.flags, []string{
		"run", "--isolation", "chroot",
		"--env", "KUBERNETES_SERVICE_HOST=" + apiserver.Hostname(), "--env", "KUBERNETES_SERVICE_PORT=" + apiserver.Port(),
		"--volume", account + ":/var/run/secrets/kubernetes.io/serviceaccount:ro",
	})
	for _, mount := range spec.VolumeMounts {
		args = append(args, "--volume", filepath.Join(c.volumes, mount.Name)+":"+mount.MountPath)
	}
	entrypoint := i.buildah(t, "inspect", "--format", "{{index .OCIv1.Config.Entrypoint 0}}", "informerd")
	// buildah's default limits are higher than many machines let a process set.
	name := i.buildah(t, "from", policy, "--pull-never", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024", "informerd")
	args = append(args, name, "--", entrypoint)

	var toLoopback []string
	for _, port := range spec.Ports {
		c.addresses[port.ContainerPort] = freeAddress(t)
		toLoopback = append(toLoopback, fmt.Sprint("0.0.0.0:", port.ContainerPort), c.addresses[port.ContainerPort])
	}
	for _, arg := range spec.Args {
		arg = strings.NewReplacer(toLoopback...).Replace(arg)
		if strings.Contains(arg, "0.0.0.0") {
			t.Fatalf("%s is not among the container's ports", arg)
		}
		args = append(args, arg)
	}

	process := rig.Start(t, exec.Command("buildah", args...))
	// On SIGTERM buildah kills the container and waits for it, so the exit code says nothing.
	t.Cleanup(func() { process.Terminate(t) })
	process.Logged(t, "listening on")
	for _, probe := range []*corev1.Probe{spec.StartupProbe, spec.ReadinessProbe, spec.LivenessProbe} {
		if probe != nil {
			c.await(t, probe.HTTPGet)
		}
	}
	return c
}

func (c container) await(t *testing.T, probe *corev1.HTTPGetAction) {
	t.Helper()
	client := http.Client{Timeout: rig.Patience}
	rig.Eventually(t, probe.Path+" answers 200", func() bool {
		response, err := client.Get("http://" + c.addresses[probe.Port.IntVal] + probe.Path)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
}

func fillVolume(t *testing.T, cluster *rig.Cluster, namespace string, volume corev1.Volume, dir string) {
	rig.Check(t, os.Mkdir(dir, 0o755))
	switch path := "/api/v1/namespaces/" + namespace; {
	case volume.EmptyDir != nil:
		rig.Check(t, os.Chmod(dir, 0o777))
	case volume.ConfigMap != nil:
		for name, content := range get[corev1.ConfigMap](t, cluster, path+"/configmaps/"+volume.ConfigMap.Name).Data {
			rig.WriteFile(t, filepath.Join(dir, name), content)
		}
	case volume.Secret != nil:
		for name, content := range get[corev1.Secret](t, cluster, path+"/secrets/"+volume.Secret.SecretName).Data {
			rig.WriteFile(t, filepath.Join(dir, name), string(content))
		}
	default:
		t.Fatalf("the volume %s is of a kind that this test can't fill", volume.Name)
	}
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer listener.Close()
	return listener.Addr().String()
}
