package node

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"informerd/tests/rig"
)

// released returns the path of the one file of `make dist` that matches a pattern.
func released(t *testing.T, pattern string) string {
	files, err := filepath.Glob(filepath.Join(rig.Env(t, "DIST"), pattern))
	rig.Check(t, err)
	rig.Equal(t, "the files that match "+pattern, len(files), 1)
	return files[0]
}

// buildImages writes an OCI archive for each image that the manifests name, but for informerd's.
func buildImages(t *testing.T, into string) {
	dir := t.TempDir()
	buildah := func(args ...string) {
		store := []string{"--root", dir + "/root", "--runroot", dir + "/run", "--storage-driver", "vfs"}
		rig.Run(t, "", "buildah", slices.Concat(store, args)...)
	}
	// build makes an image of the programs in a folder of dir.
	build := func(name, folder, entrypoint string) {
		const policy = "--signature-policy=" + rig.Root + "/tests/deploy/policy.json"
		// The user is not informerd's, so only its group lets it use the socket.
		file := rig.WriteFile(t, dir+"/Dockerfile", "FROM scratch\nCOPY . /bin/\nENV PATH=/bin\nUSER 1000:1000\nENTRYPOINT "+entrypoint)
		image := "docker.io/library/" + name
		buildah("build", policy, "--isolation=chroot", "--file", file, "--tag", image, filepath.Join(dir, folder))
		archive := filepath.Join(into, strings.Split(name, ":")[0]+".oci.tar")
		buildah("push", policy, "--disable-compression", image, "oci-archive:"+archive+":"+image)
	}
	compile := func(name, source string) {
		rig.Run(t, "", "go", "-C", source, "build", "-ldflags=-s -w", "-o", filepath.Join(dir, name, name))
		build(name+":test", name, fmt.Sprintf("[%q]", name))
	}

	// Debian's busybox stands in for the image of that name.
	rig.Run(t, "", "install", "-D", rig.Env(t, "NODE_GUEST")+"/busybox", dir+"/busybox/busybox")
	rig.Check(t, os.Symlink("busybox", dir+"/busybox/ln"))
	build("busybox:1.37", "busybox", `["busybox"]`)
	build("pause:latest", "busybox", `["busybox", "sleep", "inf"]`)
	compile("queue", "programs/queue")
	compile("stock", "programs/stock")
	compile("bundle-operator", rig.Root+"/examples/bundle-operator/cmd")
	// Without root, the store's files may belong to IDs that only buildah can remove.
	buildah("rmi", "--all")
}

// bootGuest starts QEMU, and waits until the guest is a node that can run pods.
func bootGuest(t *testing.T, plane controlPlane) {
	guest, share, kubeletPort := rig.Env(t, "NODE_GUEST"), t.TempDir(), freePort(t)
	rig.Check(t, os.CopyFS(share, os.DirFS("guest")))
	rig.WriteFile(t, share+"/kubelet.yaml", rig.ReadFile(t, "guest/kubelet.yaml")+"port: "+kubeletPort+"\n")
	rig.WriteFile(t, share+"/kubeconfig", plane.kubeconfig(apiserverInGuest))
	rig.WriteFile(t, share+"/tls.crt", plane.ca)
	for _, program := range []string{"kubelet", "kube-proxy"} {
		path, err := exec.LookPath(program)
		rig.Check(t, err)
		rig.Run(t, "", "cp", path, share)
	}
	rig.Run(t, "", "cp", released(t, "*.oci.tar"), share)
	buildImages(t, share)

	// With `restrict`, the guest reaches nothing but the `guestfwd`. That takes a command, since its
	// other form carries only one connection.
	network := []string{
		"user,id=net,restrict=on,ipv6=off",
		fmt.Sprintf("guestfwd=tcp:%s:%s-cmd:'%s/busybox' nc 127.0.0.1 %[2]s", apiserverInGuest, plane.port, guest),
		fmt.Sprintf("hostfwd=tcp:127.0.0.1:%s-:%[1]s", kubeletPort),
	}
	qemu := start(t, "qemu-system-x86_64",
		"-accel", "tcg", "-smp", "1", "-m", "3072",
		"-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", guest+"/kernel", "-initrd", guest+"/initramfs.cpio",
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off",
		// With `snapshot`, writes go to a temporary file, and every run starts from the same disk.
		"-drive", "if=virtio,format=raw,snapshot=on,file="+guest+"/disk",
		"-virtfs", "local,mount_tag=share,security_model=none,readonly=on,path="+share,
		"-netdev", strings.Join(network, ","), "-device", "virtio-net-pci,netdev=net,romfile=")
	eventually(t, "the node is ready", func() bool {
		// This fails the test if QEMU has ended.
		qemu.Logged(t, "")
		output, _ := tryKubectl("get", "nodes", `--output=jsonpath={..conditions[?(@.type=="Ready")].status}`)
		return output == "True"
	})
}
