package deploy

import (
	"os"
	"slices"
	"strings"
	"testing"

	"informerd/tests/rig"
)

// policy replaces /etc/containers/policy.json, which only a system-wide buildah installs.
const policy = "--signature-policy=" + rig.Root + "/tests/deploy/policy.json"

// An image is the Dockerfile's last stage, in a store of its own.
type image struct{ flags []string }

func buildImage(t *testing.T) image {
	dir := rig.TempDir(t)
	i := image{[]string{"--root", dir + "/root", "--runroot", dir + "/run", "--storage-driver", "vfs"}}
	// A static informerctl would take a minute more to build. `make test-install` tries that one.
	for program, variable := range map[string]string{"informerd": "STATIC_INFORMERD", "informerctl": "INFORMERCTL_BIN"} {
		binary := rig.WriteFile(t, dir+"/build/"+program, rig.ReadFile(t, rig.Env(t, variable)))
		rig.Check(t, os.Chmod(binary, 0o755))
	}
	i.buildah(t, "build", policy, "--isolation", "chroot", "--pull-never", "--build-context", "build="+dir+"/build",
		"--file", rig.Root+"/deploy/Dockerfile", "--tag", "informerd", dir+"/build")
	return i
}

func (i image) buildah(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(rig.Run(t, "", "buildah", slices.Concat(i.flags, args)...))
}
