package conformance

import (
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	_ "k8s.io/client-go/dynamic" // The README imports it, so go.mod must keep what it needs.

	informerd "informerd/client/go"
	"informerd/tests/rig"
)

func TestReadmeControllerInGo(t *testing.T) {
	t.Parallel()
	source := regexp.MustCompile("(?s)```go\n(package main\n.*?)```").FindStringSubmatch(rig.ReadFile(t, rig.Root+"/client/go/README.md"))[1]
	if lines := strings.Count(source[strings.Index(source, "func main"):], "\n"); lines > 20 {
		t.Errorf("the controller takes %d lines", lines)
	}
	w := newWorld(t, rig.Connect(t), "", "readme")
	rig.Run(t, "", "go", "build", "-ldflags=-s", "-o", w.file("greeter"), rig.WriteFile(t, w.file("main.go"), source))

	_, address := rig.Serve(t, "--listen", "127.0.0.1:0", "--cache", "configmaps")
	greeter := rig.Start(t, rig.Shell(w.file("greeter"), "INFORMERD_ADDRESS="+address))
	created := w.create("configmaps", "metadata: {name: world, labels: {greet: me}}")

	client, err := informerd.New(informerd.WithAddress(address))
	rig.Check(t, err)
	defer client.Close()
	query := informerd.Query{Resource: "configmaps", Namespace: w.namespace, MinResourceVersion: created.GetResourceVersion()}
	rig.Eventually(t, "the ConfigMap has its greeting", func() bool {
		object, _, err := client.Get(t.Context(), query, "world")
		rig.Check(t, err)
		var typed corev1.ConfigMap
		rig.Check(t, object.Decode(&typed))
		return typed.Data["say"] == "hi"
	})
	greeter.Stop(t)
}
