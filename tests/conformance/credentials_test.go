package conformance

import (
	"informerd/tests/rig"
)

func credentialsRotate(w *world) {
	a := whole(w.configMap("a", "web"))
	w.create("serviceaccounts", "metadata: {name: reader}")
	w.create("serviceaccounts", "metadata: {name: stranger}")
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + w.namespace
	w.cluster.Create(w.t, rbac+"/roles",
		`{metadata: {name: reader}, rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]}`)
	w.cluster.Create(w.t, rbac+"/rolebindings",
		"{metadata: {name: reader}, roleRef: {kind: Role, name: reader}, subjects: [{kind: ServiceAccount, name: reader}]}")

	serveWithNewCA := func() string {
		ca, certificate, key := rig.NewCertificate(w.t)
		w.serve("--auth",
			"--tls-cert", rig.WriteFile(w.t, w.file("tls.crt"), certificate),
			"--tls-key", rig.WriteFile(w.t, w.file("tls.key"), key))
		return ca
	}
	become := func(account string) {
		rig.WriteFile(w.t, w.file("token"), w.cluster.Token(w.t, w.namespace, account, "informerd")+"\n")
	}
	env := []string{
		"INFORMERD_CA_FILE=" + rig.WriteFile(w.t, w.file("ca.crt"), serveWithNewCA()),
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
	ca := serveWithNewCA()
	d.silent("the new CA is not trusted yet")
	rig.WriteFile(w.t, w.file("ca.crt"), ca)
	d.event("delete", "a")
}
