package node

import (
	"crypto/rand"
	"fmt"
	"net"
	"os/exec"
	"syscall"
	"testing"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"informerd/tests/rig"
)

// apiserverInGuest is the address at which QEMU shows the apiserver to the guest.
const apiserverInGuest = "10.0.2.100"

// A controlPlane runs on the host's loopback. Unlike testenv's, it has controllers and a scheduler.
type controlPlane struct{ port, ca, token string }

// start starts a program that ends with the test, even if the test is killed.
func start(t *testing.T, program string, args ...string) *rig.Process {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return rig.Start(t, cmd)
}

func freePort(t *testing.T) string {
	_, port, err := net.SplitHostPort(rig.FreeAddress(t))
	rig.Check(t, err)
	return port
}

// startControlPlane also points KUBECONFIG at it, for kubectl and Helm.
func startControlPlane(t *testing.T) controlPlane {
	dir := t.TempDir()
	// The last is the address of the Service `kubernetes`.
	addresses := []net.IP{net.ParseIP(apiserverInGuest), net.ParseIP("10.96.0.1")}
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", addresses, nil)
	rig.Check(t, err)
	accountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	rig.Check(t, err)
	plane := controlPlane{port: freePort(t), ca: string(chain), token: rand.Text()}
	chainFile := rig.WriteFile(t, dir+"/tls.crt", plane.ca)
	accountKeyFile := rig.WriteFile(t, dir+"/accounts.key", string(accountKey))
	kubeconfig := rig.WriteFile(t, dir+"/kubeconfig", plane.kubeconfig("127.0.0.1"))
	t.Setenv("KUBECONFIG", kubeconfig)
	t.Setenv("KUBECACHEDIR", dir+"/kubectl")

	etcd := "http://" + rig.FreeAddress(t)
	start(t, "etcd-current", "--data-dir="+dir+"/etcd", "--unsafe-no-fsync",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://127.0.0.1:0")
	start(t, "kube-apiserver",
		"--etcd-servers="+etcd,
		"--bind-address=127.0.0.1",
		"--secure-port="+plane.port,
		"--advertise-address="+apiserverInGuest,
		"--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file="+chainFile,
		"--tls-private-key-file="+rig.WriteFile(t, dir+"/tls.key", string(key)),
		"--token-auth-file="+rig.WriteFile(t, dir+"/tokens.csv", plane.token+",admin,admin,system:masters\n"),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+accountKeyFile,
		"--service-account-signing-key-file="+accountKeyFile,
		// The node is named localhost, where QEMU forwards the kubelet's port.
		"--kubelet-preferred-address-types=Hostname")
	awaitOutput(t, "ok", "get", "--raw=/readyz")

	// On a busy host the guest can stall for long, which must cost it no Lease and no pod.
	common := []string{"--kubeconfig=" + kubeconfig, "--leader-elect=false", "--secure-port=0"}
	start(t, "kube-controller-manager", append(common, "--root-ca-file="+chainFile, "--node-monitor-grace-period=1h")...)
	start(t, "kube-scheduler", common...)
	return plane
}

func (p controlPlane) kubeconfig(host string) string {
	return fmt.Sprintf(`
clusters: [{name: test, cluster: {server: "https://%s:%s", certificate-authority: tls.crt}}]
users: [{name: test, user: {token: %s}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
`, host, p.port, p.token)
}
