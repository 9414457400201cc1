package compat

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	informerd "informerd/client/go"
	"informerd/tests/rig"
)

// newNamespace creates a namespace that has the ConfigMap `a`.
func newNamespace(t *testing.T, name string) string {
	cluster := rig.Connect(t)
	cluster.Create(t, "/api/v1/namespaces", "metadata: {name: "+name+"}")
	cluster.Create(t, "/api/v1/namespaces/"+name+"/configmaps", "{metadata: {name: a, labels: {app: web}}, data: {k: v}}")
	return name
}

func fetch(t *testing.T, url string) (int, string) {
	client := http.Client{Timeout: rig.Patience}
	response, err := client.Get(url)
	rig.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	return response.StatusCode, string(body)
}

// serve starts a build's server with a cache of ConfigMaps, and waits until it is ready. It returns
// the gRPC address and the URL of the admin listener.
func serve(t *testing.T, b build) (address, admin string) {
	address = "unix://" + rig.TempDir(t) + "/grpc.sock"
	server := rig.Start(t, exec.Command(b.informerd, "serve",
		"--listen", address, "--admin-listen", "127.0.0.1:0", "--cache", "configmaps"))
	admin = "http://" + server.Logged(t, `listening on (127\.0\.0\.1:\d+)\D`)
	for _, probe := range []string{"/livez", "/readyz"} {
		rig.Eventually(t, probe+" answers 200", func() bool {
			status, _ := fetch(t, admin+probe)
			return status == http.StatusOK
		})
	}
	return address, admin
}

// reconcile starts `informerctl run` with a shell script, on the ConfigMaps of a namespace.
func reconcile(t *testing.T, b build, address, namespace, script string) *rig.Process {
	return rig.Start(t, exec.Command(b.informerctl, "--address", address,
		"run", "compat", "configmaps", "--namespace", namespace, "--", "sh", "-c", script))
}

func TestEveryMetricKeepsItsTypeAndLabels(t *testing.T) {
	namespace := newNamespace(t, "metrics")
	series := regexp.MustCompile(`(?m)^(\w+)\{(.*)\} `)
	label := regexp.MustCompile(`\w+="[^"]*"`)
	kind := regexp.MustCompile(`(?m)^# TYPE (\w+) (\w+)$`)

	before := requireKept(t, func(t *testing.T, b build) facts {
		address, admin := serve(t, b)
		// The series of a queue exist only while the queue does.
		reconcile(t, released(t), address, namespace, "echo reconciled").Logged(t, "reconciled")
		rig.Run(t, "", released(t).informerctl, "--address", address, "get", "configmaps", "a", "-n", namespace)

		_, page := fetch(t, admin+"/metrics")
		found := facts{}
		for _, match := range kind.FindAllStringSubmatch(page, -1) {
			found[match[1]+" is a metric"] = true
			found[match[1]+" is a "+match[2]] = true
		}
		for _, match := range series.FindAllStringSubmatch(page, -1) {
			for _, pair := range label.FindAllString(match[2], -1) {
				found[match[1]+" has a series with "+pair] = true
			}
		}
		return found
	})

	for _, name := range documented(t, "operations.md", "of a") {
		if !before["informerd_"+name+" is a metric"] {
			t.Errorf("this test does not make the release show its metric %s", name)
		}
	}
}

func TestResumeTokensKeepTheirLength(t *testing.T) {
	requireKept(t, func(t *testing.T, b build) facts {
		address, _ := serve(t, b)
		client, err := informerd.New(informerd.WithAddress(address))
		rig.Check(t, err)
		defer client.Close()
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		for batch, err := range client.Watch(ctx, informerd.Query{Resource: "configmaps"}, informerd.WatchOptions{}) {
			rig.Check(t, err)
			if batch.ResumeToken != "" {
				return facts{fmt.Sprintf("a resume token has %d characters", len(batch.ResumeToken)): true}
			}
		}
		return nil
	})
}

func TestRefusalsKeepTheirCodeReasonAndDomain(t *testing.T) {
	requests := []string{
		`{"resource": "configmaps", "namespace": "default", "name": "missing"}`,
		`{"resource": "secrets", "namespace": "default", "name": "not-cached"}`,
		`{"resource": "no-such-resource", "name": "a"}`,
		`{"name": "no-resource"}`,
	}
	part := regexp.MustCompile(`Code: \w+|"(?:reason|domain)": "[^"]*"`)
	requireKept(t, func(t *testing.T, b build) facts {
		address, _ := serve(t, b)
		found := facts{}
		for _, request := range requests {
			// grpcurl fails, as it should, so only its output matters.
			output, _ := exec.Command("grpcurl", "-plaintext", "-d", request, address, "informerd.v1.Cache/Get").CombinedOutput()
			parts := part.FindAllString(string(output), -1)
			if len(parts) != 3 {
				t.Fatalf("want a code, a reason and a domain for %s, got: %s", request, output)
			}
			found[fmt.Sprintf("a Get of %s is refused with %s", request, parts)] = true
		}
		return found
	})
}

func TestInformerctlKeepsItsOutput(t *testing.T) {
	namespace := newNamespace(t, "output")
	requireKept(t, func(t *testing.T, b build) facts {
		address, _ := serve(t, b)
		found := facts{}
		for _, read := range []string{"get cm a", "list cm", "index cm label:app web"} {
			for _, format := range []string{"json", "yaml", "name"} {
				command := fmt.Sprintf("%s -n %s -o %s", read, namespace, format)
				output := rig.Run(t, "", b.informerctl, append(strings.Fields(command), "--address", address)...)
				if format == "name" {
					found[command+" prints "+output] = true
				} else {
					addLeaves(found, command+": ", parseYAML(t, output))
				}
			}
		}
		// The version of a list follows the whole cluster.
		maps.DeleteFunc(found, func(fact string, _ bool) bool {
			return strings.Contains(fact, ": .metadata.resourceVersion") && !strings.HasPrefix(fact, "get")
		})

		table := rig.Run(t, "", b.informerctl, "--address", address, "list", "cm", "-n", namespace)
		header, _, _ := strings.Cut(table, "\n")
		for i, column := range strings.Fields(header) {
			found[fmt.Sprintf("column %d of a list is %s", i+1, column)] = true
		}
		return found
	})
}

func TestInformerctlRunKeepsTheVariablesOfItsCommand(t *testing.T) {
	namespace := newNamespace(t, "variables")
	requireKept(t, func(t *testing.T, b build) facts {
		address, _ := serve(t, b)
		worker := reconcile(t, b, address, namespace, `echo variables: $(env | grep -o '^INFORMERD_[A-Z_]*')`)
		found := facts{}
		for name := range strings.FieldsSeq(worker.Logged(t, `variables: (.*)\n`)) {
			found["informerctl run sets "+name] = true
		}
		return found
	})
}
