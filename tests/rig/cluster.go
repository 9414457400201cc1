package rig

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// A Cluster is the apiserver of KUBECONFIG, as its admin.
type Cluster struct {
	Config *rest.Config
	client *http.Client
}

// Connect returns the cluster that testenv started.
func Connect(t *testing.T) *Cluster {
	t.Helper()
	// Only testenv sets this, so a bare `go test` never writes to someone's own cluster.
	Env(t, "TESTENV_APISERVER_PID")
	config, err := clientcmd.BuildConfigFromFlags("", Env(t, "KUBECONFIG"))
	Check(t, err)
	Check(t, rest.LoadTLSFiles(config))
	client, err := rest.HTTPClientFor(config)
	Check(t, err)
	client.Timeout = Patience
	return &Cluster{config, client}
}

// Do sends one request, and returns the status and the body of the reply.
func (c *Cluster) Do(t *testing.T, method, path, contentType, body string) (int, string) {
	t.Helper()
	request, err := http.NewRequest(method, c.Config.Host+path, strings.NewReader(body))
	Check(t, err)
	request.Header.Set("Content-Type", contentType)
	response, err := c.client.Do(request)
	Check(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	Check(t, err)
	return response.StatusCode, string(reply)
}

func (c *Cluster) object(t *testing.T, method, path, contentType, body string) *unstructured.Unstructured {
	t.Helper()
	status, reply := c.Do(t, method, path, contentType, body)
	if status >= 300 {
		t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	var object unstructured.Unstructured
	Check(t, json.Unmarshal([]byte(reply), &object.Object))
	return &object
}

// Get returns the object at a path.
func (c *Cluster) Get(t *testing.T, path string) *unstructured.Unstructured {
	t.Helper()
	return c.object(t, http.MethodGet, path, "", "")
}

// Create posts a YAML document to a collection's path.
func (c *Cluster) Create(t *testing.T, path, document string) *unstructured.Unstructured {
	t.Helper()
	// A document that starts with a brace would be taken for JSON.
	return c.object(t, http.MethodPost, path, "application/yaml", "---\n"+document)
}

// Patch applies a JSON merge patch.
func (c *Cluster) Patch(t *testing.T, path, patch string) *unstructured.Unstructured {
	t.Helper()
	return c.object(t, http.MethodPatch, path, "application/merge-patch+json", patch)
}

// Delete deletes the object at a path.
func (c *Cluster) Delete(t *testing.T, path string) {
	t.Helper()
	c.object(t, http.MethodDelete, path, "", "")
}

// Token returns a token of a ServiceAccount for some audiences; with none, for the apiserver.
func (c *Cluster) Token(t *testing.T, namespace, account string, audiences ...string) string {
	t.Helper()
	path := "/api/v1/namespaces/" + namespace + "/serviceaccounts/" + account + "/token"
	reply := c.Create(t, path, "spec: {audiences: ["+strings.Join(audiences, ", ")+"]}")
	token, _, err := unstructured.NestedString(reply.Object, "status", "token")
	Check(t, err)
	return token
}
