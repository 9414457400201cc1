package compat

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"informerd/tests/rig"
)

const (
	configFile = "testdata/config.yaml"
	valuesFile = "testdata/values.yaml"
)

// addLeaves adds one fact for each scalar of a YAML value, with the path to it. Items of a list
// share one path, so that a list may gain items anywhere.
func addLeaves(found facts, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			addLeaves(found, path+"."+key, inner)
		}
	case []any:
		for _, inner := range value {
			addLeaves(found, path+"[]", inner)
		}
	default:
		found[fmt.Sprintf("%s is %v", path, value)] = true
	}
}

func parseYAML(t *testing.T, text string) map[string]any {
	t.Helper()
	var document map[string]any
	rig.Check(t, yaml.Unmarshal([]byte(text), &document))
	return document
}

// addManifests adds the leaves of each object in a stream of Kubernetes manifests.
func addManifests(t *testing.T, found facts, prefix, manifests string) {
	for text := range strings.SplitSeq(manifests, "\n---\n") {
		object := parseYAML(t, text)
		metadata, ok := object["metadata"].(map[string]any)
		if !ok {
			continue
		}
		if data, ok := object["data"].(map[string]any); ok {
			// A ConfigMap's files are compared by their content, which may gain keys.
			for name, content := range data {
				data[name] = parseYAML(t, content.(string))
			}
		}
		addLeaves(found, fmt.Sprintf("%s%s %s: ", prefix, object["kind"], metadata["name"]), object)
	}
}

func TestEveryConfigKeyKeepsItsMeaning(t *testing.T) {
	config := rig.ReadFile(t, configFile)
	for _, key := range documented(t, "configuration.md", "key") {
		if !regexp.MustCompile(`(?m)^[ -]*` + key + `:`).MatchString(config) {
			t.Errorf("add the released key %s to %s", key, configFile)
		}
	}

	t.Setenv("NODE_NAME", "node-1")
	files := map[string]string{
		"every key":   configFile,
		"the default": rig.WriteFile(t, t.TempDir()+"/config.json", `{"caches": [{"resource": "pods"}]}`),
	}
	requireKept(t, func(t *testing.T, b build) facts {
		found := facts{}
		for name, file := range files {
			for line := range strings.Lines(rig.Run(t, "", b.informerd, "check-config", file)) {
				subject, meaning, _ := strings.Cut(strings.TrimSpace(line), ": ")
				for _, part := range regexp.MustCompile(`[;,] `).Split(meaning, -1) {
					// The default log is promised as a number of changes, whose size may fall.
					if name == "the default" && strings.HasPrefix(part, "logBytes ") {
						part = "logBytes"
					}
					found[fmt.Sprintf("with %s, check-config says of %s: %s", name, subject, part)] = true
				}
			}
		}
		addManifests(t, found, "rbac prints ", rig.Run(t, "", b.informerd, "rbac", "--offline", "--auth",
			"--config", configFile, "--lease=shop/leader", "--service-account=shop:controller"))
		return found
	})
}

// requireChanged fails for each of a chart's default values that values leaves as it is.
func requireChanged(t *testing.T, path string, defaults, values map[string]any) {
	for key, standard := range defaults {
		value, isSet := values[key]
		if inner, ok := standard.(map[string]any); ok && len(inner) > 0 {
			innerValues, _ := value.(map[string]any)
			requireChanged(t, path+key+".", inner, innerValues)
		} else if !isSet || reflect.DeepEqual(value, standard) {
			t.Errorf("set the released value %s%s in %s, to other than its default", path, key, valuesFile)
		}
	}
}

func TestEveryChartValueKeepsItsEffect(t *testing.T) {
	defaults := parseYAML(t, rig.ReadFile(t, released(t).root+"/deploy/chart/values.yaml"))
	requireChanged(t, "", defaults, parseYAML(t, rig.ReadFile(t, valuesFile)))

	// These follow the chart's version, or the text of its config file.
	varies := regexp.MustCompile(`app\.kubernetes\.io/version is|checksum/config is|\.image is informerd:`)
	cases := map[string][]string{
		"every value": {"--values", valuesFile},
		// The peers of a NetworkPolicy show only while it is enabled.
		"a NetworkPolicy": {"--values", valuesFile, "--set=networkPolicy.enabled=true"},
		"the defaults":    {"--set=caches[0].resource=v1/pods,tls.secretName=tls"},
	}
	requireKept(t, func(t *testing.T, b build) facts {
		found := facts{}
		for name, args := range cases {
			command := []string{"template", "informerd", filepath.Join(b.root, "deploy/chart"), "--namespace=platform"}
			manifests := rig.Run(t, "", "helm", append(command, args...)...)
			addManifests(t, found, "with "+name+", ", manifests)
			// A value that turns something off leaves no leaf, so the absence is the fact.
			for _, optional := range []string{"kind: NetworkPolicy", "kind: ServiceMonitor", "--replicated"} {
				if !strings.Contains(manifests, optional) {
					found[fmt.Sprintf("with %s, there is no %q", name, optional)] = true
				}
			}
		}
		maps.DeleteFunc(found, func(fact string, _ bool) bool { return varies.MatchString(fact) })
		return found
	})
}
