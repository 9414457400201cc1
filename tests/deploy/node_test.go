package deploy

import (
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"informerd/tests/rig"
)

const accountPath = "/var/run/secrets/kubernetes.io/serviceaccount"

// A node does a kubelet's part for one Pod. Containers run on the host's network.
type node struct {
	cluster *rig.Cluster
	image   image
	pod     *corev1.Pod
	// volumes has a directory for each of the Pod's volumes, and `serviceaccount`.
	volumes string
}

// schedule makes a Pod's volumes.
func schedule(t *testing.T, cluster *rig.Cluster, image image, pod *corev1.Pod) node {
	n := node{cluster, image, pod, rig.TempDir(t)}
	for _, volume := range pod.Spec.Volumes {
		n.fill(t, volume)
	}
	account := filepath.Join(n.volumes, "serviceaccount")
	rig.WriteFile(t, account+"/token", cluster.Token(t, pod.Namespace, pod.Spec.ServiceAccountName))
	rig.WriteFile(t, account+"/ca.crt", string(cluster.Config.CAData))
	rig.WriteFile(t, account+"/namespace", pod.Namespace)
	return n
}

// fill writes a volume's files, or replaces them. A token is new each time.
func (n node) fill(t *testing.T, volume corev1.Volume) {
	dir, path := filepath.Join(n.volumes, volume.Name), "/api/v1/namespaces/"+n.pod.Namespace
	rig.Check(t, os.MkdirAll(dir, 0o755))
	configMap := func(name string) {
		for name, content := range get[corev1.ConfigMap](t, n.cluster, path+"/configmaps/"+name).Data {
			rig.WriteFile(t, filepath.Join(dir, name), content)
		}
	}
	switch {
	case volume.EmptyDir != nil && volume.EmptyDir.Medium == "":
		rig.Check(t, os.Chmod(dir, 0o777))
	case volume.ConfigMap != nil:
		configMap(volume.ConfigMap.Name)
	case volume.Secret != nil:
		for name, content := range get[corev1.Secret](t, n.cluster, path+"/secrets/"+volume.Secret.SecretName).Data {
			rig.WriteFile(t, filepath.Join(dir, name), string(content))
		}
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			switch token := source.ServiceAccountToken; {
			case token != nil:
				rig.WriteFile(t, filepath.Join(dir, token.Path),
					n.cluster.Token(t, n.pod.Namespace, n.pod.Spec.ServiceAccountName, token.Audience))
			case source.ConfigMap != nil:
				configMap(source.ConfigMap.Name)
			default:
				for _, item := range source.DownwardAPI.Items {
					rig.Equal(t, "the projected field", item.FieldRef.FieldPath, "metadata.namespace")
					rig.WriteFile(t, filepath.Join(dir, item.Path), n.pod.Namespace)
				}
			}
		}
	default:
		t.Fatalf("the volume %s is of a kind that this test can't fill", volume.Name)
	}
}

// A container is one of a Pod's, with its mounts made.
type container struct {
	image image
	// name is buildah's.
	name string
	env  map[string]string
	// sources has the host's path for each mountPath.
	sources map[string]string
	mounts  []string
}

// create gives a container its variables, its mounts and the Pod's credentials.
func (n node) create(t *testing.T, spec corev1.Container) container {
	apiserver, err := url.Parse(n.cluster.Config.Host)
	rig.Check(t, err)
	c := container{
		image: n.image,
		// buildah's default limits are higher than many machines let a process set.
		name:    n.image.buildah(t, "from", policy, "--pull-never", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024", "informerd"),
		env:     map[string]string{"KUBERNETES_SERVICE_HOST": apiserver.Hostname(), "KUBERNETES_SERVICE_PORT": apiserver.Port()},
		sources: map[string]string{},
	}
	for _, variable := range spec.Env {
		c.env[variable.Name] = variable.Value
	}

	mounts := spec.VolumeMounts
	// The ServiceAccount admission plugin, which is off in this apiserver, has this rule.
	if !slices.ContainsFunc(mounts, func(mount corev1.VolumeMount) bool { return mount.MountPath == accountPath }) {
		mounts = append(slices.Clip(mounts), corev1.VolumeMount{Name: "serviceaccount", MountPath: accountPath, ReadOnly: true})
	}
	for _, mount := range mounts {
		for _, outer := range mounts {
			if strings.HasPrefix(mount.MountPath, outer.MountPath+"/") {
				t.Fatalf("%s is inside another mount, which a kubelet treats in ways that this test does not", mount.MountPath)
			}
		}
		source := filepath.Join(n.volumes, mount.Name)
		if mount.SubPath != "" {
			// The file must exist by now, and the container never sees one that replaces it.
			pinned := filepath.Join(rig.TempDir(t), "file")
			rig.Check(t, os.Link(filepath.Join(source, mount.SubPath), pinned))
			source = pinned
		}
		c.sources[mount.MountPath] = source
		flag := "--volume=" + source + ":" + mount.MountPath
		if mount.ReadOnly {
			flag += ":ro"
		}
		c.mounts = append(c.mounts, flag)
	}
	return c
}

// command runs a program in the container. The user is the image's own, unless flags name one.
func (c container) command(flags []string, program ...string) *exec.Cmd {
	args := slices.Concat(c.image.flags, []string{"run", "--isolation", "chroot"}, c.mounts, flags)
	for name, value := range c.env {
		args = append(args, "--env="+name+"="+value)
	}
	return exec.Command("buildah", slices.Concat(args, []string{c.name, "--"}, program)...)
}

// A server is informerd's container, running.
type server struct {
	// addresses has the loopback address that stands in for each of its ports.
	addresses map[int32]string
	stop      func()
	container container
}

// status does what `kubectl exec POD -- informerctl status` does, with the host's shared libraries.
func (s server) status(t *testing.T) string {
	t.Helper()
	var libraries []string
	for _, word := range strings.Fields(rig.Run(t, "", "ldd", rig.Env(t, "INFORMERCTL_BIN"))) {
		if filepath.IsAbs(word) {
			libraries = append(libraries, "--volume="+word+":"+word+":ro")
		}
	}
	return rig.Run(t, "", "buildah", s.container.command(libraries, "informerctl", "status", "--wait=1m").Args[1:]...)
}

var listenAddress = regexp.MustCompile(`(0\.0\.0\.0|127\.0\.0\.1):(\d+)$`)

// serve starts informerd's container, and waits until its probes pass.
func (n node) serve(t *testing.T, spec corev1.Container) server {
	c := n.create(t, spec)
	s := server{addresses: map[int32]string{}, container: c}
	toFreePort := func(setting string) string {
		match := listenAddress.FindStringSubmatch(setting)
		if match == nil {
			return setting
		}
		number, err := strconv.Atoi(match[2])
		rig.Check(t, err)
		port := int32(number)
		// With hostNetwork, a declared port becomes a hostPort. One on loopback has no need of that.
		isDeclared := slices.ContainsFunc(spec.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == port })
		rig.Equal(t, setting+" is among the container's ports", isDeclared, match[1] == "0.0.0.0")
		s.addresses[port] = rig.FreeAddress(t)
		return strings.TrimSuffix(setting, match[0]) + s.addresses[port]
	}
	for name, value := range c.env {
		c.env[name] = toFreePort(value)
	}
	program := []string{n.image.buildah(t, "inspect", "--format", "{{index .OCIv1.Config.Entrypoint 0}}", "informerd")}
	for _, arg := range spec.Args {
		program = append(program, toFreePort(arg))
	}

	process := rig.Start(t, c.command(nil, program...))
	// On SIGTERM buildah kills the container and waits for it, so the exit code says nothing.
	s.stop = sync.OnceFunc(func() { process.Terminate(t) })
	t.Cleanup(s.stop)
	process.Logged(t, "listening on")
	for _, probe := range []*corev1.Probe{spec.StartupProbe, spec.ReadinessProbe, spec.LivenessProbe} {
		if probe != nil {
			s.await(t, probe.HTTPGet)
		}
	}
	return s
}

func (s server) await(t *testing.T, probe *corev1.HTTPGetAction) {
	t.Helper()
	client := http.Client{Timeout: rig.Patience}
	rig.Eventually(t, probe.Path+" answers 200", func() bool {
		response, err := client.Get("http://" + s.addresses[probe.Port.IntVal] + probe.Path)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
}
