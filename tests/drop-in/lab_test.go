// Package dropin runs programs that know nothing of informerd through its Kubernetes API listener.
//
// The tests share one control plane and run side by side. Each has an informerd of its own, so its
// metrics count that test's programs alone.
package dropin

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"informerd/tests/rig"
)

// patience outlasts the longest backoff of any of the programs, on a loaded machine.
const patience = 3 * time.Minute

// A lab is a namespace, and an informerd that reaches the apiserver through a proxy.
type lab struct {
	*rig.Cluster
	t         *testing.T
	namespace string
	dir       string
	upstream  *proxy
	listener  string
	admin     string
	flags     []string
	informerd *rig.Process
	programs  []*rig.Process
}

func newLab(t *testing.T, namespace string, flags ...string) *lab {
	t.Parallel()
	l := &lab{Cluster: rig.Connect(t), t: t, namespace: namespace, dir: t.TempDir(), flags: flags}
	l.Create(t, "/api/v1/namespaces", "metadata: {name: "+namespace+"}")
	l.upstream = startProxy(t, l.Config)
	l.listener, l.admin = rig.FreeAddress(t), rig.FreeAddress(t)
	l.kubeconfig("upstream", l.upstream.url, l.upstream.caFile, l.Config.BearerToken)
	l.serve()
	return l
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

// serve starts informerd, always with the same addresses and the same --kube-dir.
func (l *lab) serve() {
	l.t.Helper()
	l.informerd = rig.Start(l.t, exec.Command(rig.Env(l.t, "INFORMERD_BIN"), append([]string{
		"serve", "--listen=127.0.0.1:0", "--admin-listen=" + l.admin,
		"--kubeconfig=" + l.path("upstream"), "--kube-listen=" + l.listener,
		"--kube-dir=" + l.path("kube"), "--write-kubeconfig=" + l.path("written"),
	}, l.flags...)...))
	l.until("informerd is ready", func() bool { return get("http://"+l.admin+"/readyz") != "" })
}

func (l *lab) kubeconfig(name, url, caFile, token string) string {
	return rig.WriteFile(l.t, l.path(name), fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: %q}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`, l.namespace, url, caFile, token))
}

const rbac = "/apis/rbac.authorization.k8s.io/v1"

// account makes a ServiceAccount with some ClusterRoles, and returns a kubeconfig that leads its
// token to the listener.
func (l *lab) account(name string, roles ...string) string {
	t := l.t
	l.Create(t, l.collection("serviceaccounts"), "metadata: {name: "+name+"}")
	for _, role := range roles {
		l.Create(t, rbac+"/clusterrolebindings", fmt.Sprintf(`metadata: {generateName: %s-}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %q}
subjects: [{kind: ServiceAccount, namespace: %s, name: %[1]s}]`, name, role, l.namespace))
	}
	token := l.Token(t, l.namespace, name)
	return l.kubeconfig(name, "https://"+l.listener, l.path("kube/ca.crt"), token)
}

// role makes a ClusterRole of some rules, and returns its name.
func (l *lab) role(rules string) string {
	l.Create(l.t, rbac+"/clusterroles", "metadata: {name: "+l.namespace+"}\nrules: ["+rules+"]")
	return l.namespace
}

// collection returns the path of a core resource in the namespace.
func (l *lab) collection(resource string) string {
	return "/api/v1/namespaces/" + l.namespace + "/" + resource
}

// command gives a program none of the machine's variables but PATH, and a home of its own. So the
// kubeconfig is the only way that it has to any cluster.
func (l *lab) command(kubeconfig, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.dir, "KUBECONFIG=" + kubeconfig}
	return cmd
}

// start starts a program that must not exit, and returns a function that reads its standard output.
func (l *lab) start(cmd *exec.Cmd) func() string {
	process, output := l.spawn(cmd)
	l.programs = append(l.programs, process)
	return output
}

func (l *lab) spawn(cmd *exec.Cmd) (*rig.Process, func() string) {
	file, err := os.CreateTemp(l.dir, "stdout")
	rig.Check(l.t, err)
	defer file.Close()
	cmd.Stdout = file
	return rig.Start(l.t, cmd), func() string { return rig.ReadFile(l.t, file.Name()) }
}

// until waits for a condition, and fails at once if a program has exited.
func (l *lab) until(what string, holds func() bool) {
	l.t.Helper()
	l.untilEqual(what, func() any { return holds() }, true)
}

// untilEqual is like until, and reports the last value if it fails.
func (l *lab) untilEqual(what string, get func() any, want any) {
	l.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Millisecond) {
		for _, program := range l.programs {
			// Any log matches, so this only requires that the program runs.
			program.Logged(l.t, "^")
		}
		got := get()
		if fmt.Sprint(got) == fmt.Sprint(want) {
			return
		}
		if time.Now().After(deadline) {
			requests := regexp.MustCompile(`(?m)^informerd_kube_requests.*`).FindAllString(l.metrics(), -1)
			l.t.Fatalf("gave up waiting until %s:\n got %v\nwant %v\n%s",
				what, got, want, strings.Join(requests, "\n"))
		}
	}
}

func (l *lab) metrics() string { return get("http://" + l.admin + "/metrics") }

// metric returns the sum of the series of one of informerd's metrics whose labels match a pattern.
func (l *lab) metric(name, labels string) (sum float64) {
	series := regexp.MustCompile(`(?m)^informerd_` + name + `\{.*` + labels + `.*\} (\S+)$`)
	for _, match := range series.FindAllStringSubmatch(l.metrics(), -1) {
		value, err := strconv.ParseFloat(match[1], 64)
		rig.Check(l.t, err)
		sum += value
	}
	return sum
}

// cacheMetric returns a metric of a resource's cache.
func (l *lab) cacheMetric(name, resource string) float64 {
	return l.metric("cache_"+name, `resource="[^"]*/`+resource+`"`)
}

// served returns how many requests of a kind the cache has answered since informerd started.
func (l *lab) served(kind string) float64 {
	return l.metric("kube_requests_total", `outcome="served",reason="`+kind+`"`)
}

// get returns the body of a URL, or "" after any failure.
func get(url string) string {
	reply, err := (&http.Client{Timeout: patience}).Get(url)
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}
