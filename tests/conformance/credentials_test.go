package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"

	informerd "informerd/client/go"
	"informerd/tests/rig"
)

// createReader creates the ServiceAccount reader, which may read the world's ConfigMaps.
func (w *world) createReader() {
	w.create("serviceaccounts", "metadata: {name: reader}")
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + w.namespace
	w.cluster.Create(w.t, rbac+"/roles",
		`{metadata: {name: reader}, rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]}`)
	w.cluster.Create(w.t, rbac+"/rolebindings",
		"{metadata: {name: reader}, roleRef: {kind: Role, name: reader}, subjects: [{kind: ServiceAccount, name: reader}]}")
}

// serveWithNewCA starts a shared service, and returns the CA of its certificate.
func (w *world) serveWithNewCA(args ...string) string {
	ca, certificate, key := rig.NewCertificate(w.t)
	w.serve(append(args, "--auth",
		"--tls-cert", rig.WriteFile(w.t, w.file("tls.crt"), certificate),
		"--tls-key", rig.WriteFile(w.t, w.file("tls.key"), key))...)
	return ca
}

func credentialsRotate(w *world) {
	a := whole(w.configMap("a", "web"))
	w.createReader()
	w.create("serviceaccounts", "metadata: {name: stranger}")
	become := func(account string) {
		rig.WriteFile(w.t, w.file("token"), w.cluster.Token(w.t, w.namespace, account, "informerd")+"\n")
	}
	env := []string{
		"INFORMERD_CA_FILE=" + rig.WriteFile(w.t, w.file("ca.crt"), w.serveWithNewCA()),
		"INFORMERD_TOKEN_FILE=" + rig.WriteFile(w.t, w.file("token"), "expired"),
	}

	d := w.driver(w.tcp, env...)
	get := w.ask("get", "a", nil)
	d.refused("UNAUTHENTICATED", "get", get)
	become("stranger")
	d.refused("PERMISSION_DENIED", "get", get)
	become("reader")
	rig.Equal(w.t, "get", d.found(d.call("get", get)), []*object{a})

	d.begin("inform", w.configMaps(nil))
	d.event("add", "a")
	d.event("synced", "")
	w.sidecar.Kill()
	w.delete("configmaps/a")
	ca := w.serveWithNewCA()
	d.silent("the new CA is not trusted yet")
	rig.WriteFile(w.t, w.file("ca.crt"), ca)
	d.event("delete", "a")
}

// boundToken returns a token of the reader that is valid for as long as a new Secret exists.
func (w *world) boundToken(secret string) string {
	w.create("secrets", "metadata: {name: "+secret+"}")
	reply := w.create("serviceaccounts/reader/token",
		"spec: {audiences: [informerd], boundObjectRef: {apiVersion: v1, kind: Secret, name: "+secret+"}}")
	return reply.Object["status"].(fields)["token"].(string)
}

var statusCallsMetric = regexp.MustCompile(`(?m)^informerd_rpc_duration_seconds_count\{method="Status",code="Ok"\} (\d+)$`)

// statusCalls reads from the admin listener how many Status calls have succeeded.
func (w *world) statusCalls(socket string) string {
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }
	client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}, Timeout: rig.Patience}
	reply, err := client.Get("http://localhost/metrics")
	rig.Check(w.t, err)
	defer reply.Body.Close()
	metrics, err := io.ReadAll(reply.Body)
	rig.Check(w.t, err)
	if match := statusCallsMetric.FindSubmatch(metrics); match != nil {
		return string(match[1])
	}
	return "0"
}

func streamsOutliveTheirToken(w *world) {
	w.configMap("a", "web")
	w.createReader()
	admin := w.file("admin.sock")
	ca := rig.WriteFile(w.t, w.file("ca.crt"), w.serveWithNewCA("--admin-listen", "unix://"+admin))
	old := w.boundToken("old")
	env := []string{"INFORMERD_CA_FILE=" + ca, "INFORMERD_TOKEN_FILE=" + rig.WriteFile(w.t, w.file("token"), old)}

	// Each kind of stream has a process, and so a connection, of its own.
	worker := w.driver(w.tcp, env...)
	worker.begin("control", w.join(nil))
	worker.item("a")
	informer := w.driver(w.tcp, env...)
	informer.begin("inform", w.configMaps(fields{"callbacks": true}))
	informer.event("add", "a")
	informer.event("synced", "")
	counter := w.driver(w.tcp, env...)
	counter.begin("watch_count", w.configMaps(nil))
	counter.counts("1:")

	rig.WriteFile(w.t, w.file("token"), w.boundToken("new"))
	rig.Eventually(w.t, "each client has shown the new token", func() bool { return w.statusCalls(admin) == "3" })

	// The same user keeps the old token on another connection. Its end shows that the server has looked.
	laggard, err := informerd.New(informerd.WithAddress(w.unix), informerd.WithTokenFile(rig.WriteFile(w.t, w.file("old-token"), old)))
	rig.Check(w.t, err)
	defer laggard.Close()
	ctx, cancel := context.WithTimeout(w.t.Context(), rig.Patience)
	defer cancel()
	lagging := laggard.NewInformer(informerd.Query{Resource: "configmaps", Namespace: w.namespace}, informerd.InformerOptions{})
	ended := make(chan error, 1)
	go func() { ended <- lagging.Run(ctx) }()
	rig.Check(w.t, lagging.WaitForSync(ctx))
	w.delete("secrets/old")
	err = <-ended
	rig.Equal(w.t, fmt.Sprintf("the old token has lapsed (%v)", err), errors.Is(err, informerd.ErrUnauthenticated), true)

	w.configMap("b", "web")
	informer.event("add", "b")
	counter.counts("2:")
	worker.done("a", nil)
	worker.item("b")
	rig.Equal(w.t, "Status calls", w.statusCalls(admin), "3")
}

func deniedSocketFailsAtOnce(w *world) {
	if os.Geteuid() == 0 {
		// Without this capability, a file's mode holds for root too.
		w.command = "setpriv --bounding-set=-dac_override --inh-caps=-dac_override " + w.command
	}
	d := w.driver(w.unix)
	denied := func(op string) {
		w.t.Helper()
		l := d.next()
		message := l.Error.Message
		names := strings.Contains(message, "permission denied on the socket "+w.file("grpc.sock")) && strings.Contains(message, "group")
		d.require(l.Error.Code == "PERMISSION_DENIED" && names, op+": the socket and the remedy", l)
	}
	d.begin("get", w.ask("get", "a", nil))
	d.silent("there is no socket")
	listener, err := net.Listen("unix", w.file("new.sock"))
	rig.Check(w.t, err)
	defer listener.Close()
	rig.Check(w.t, os.Chmod(w.file("new.sock"), 0))
	rig.Check(w.t, os.Rename(w.file("new.sock"), w.file("grpc.sock")))
	denied("a call that was waiting")

	for _, op := range []string{"list", "watch", "inform", "watch_count"} {
		d.begin(op, w.configMaps(nil))
		denied(op)
	}
	d.begin("control", w.join(nil))
	denied("control")
}
