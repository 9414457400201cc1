package deploy

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"informerd/tests/rig"
)

var helmTemplate = []string{"template", "informerd", rig.Root + "/deploy/chart", "--namespace=platform", "--values=values.yaml"}

func render(t *testing.T, args ...string) string {
	t.Helper()
	return rig.Run(t, "", "helm", append(helmTemplate, args...)...)
}

// grants returns every single right in the Roles and ClusterRoles of some manifests.
func grants(t *testing.T, manifests string) map[string]bool {
	all := map[string]bool{}
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		var role struct {
			Metadata struct{ Namespace string }
			Rules    []struct{ APIGroups, Resources, ResourceNames, Verbs []string }
		}
		rig.Check(t, yaml.Unmarshal([]byte(document), &role))
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					all[fmt.Sprintf("%s %q %s %s in %q", verb, rule.APIGroups, resource, rule.ResourceNames, role.Metadata.Namespace)] = true
				}
			}
		}
	}
	if len(all) == 0 {
		t.Fatalf("no rules in:\n%s", manifests)
	}
	return all
}

func leastRules(t *testing.T, args ...string) string {
	return rig.Run(t, "", rig.Env(t, "INFORMERD_BIN"), append([]string{"rbac", "--offline"}, args...)...)
}

func TestChartGrantsTheLeastRights(t *testing.T) {
	var configMap struct{ Data map[string]string }
	rig.Check(t, yaml.Unmarshal([]byte(render(t, "--show-only=templates/configmap.yaml")), &configMap))
	config := rig.WriteFile(t, t.TempDir()+"/config.yaml", configMap.Data["config.yaml"])
	least := leastRules(t, "--config", config, "--auth", "--lease=team/leader", "--service-account=platform:informerd")
	rig.Equal(t, "rights", grants(t, render(t)), grants(t, least))
}

func TestChartGrantsAReadOfEachCRDAndOfNoBuiltInGroups(t *testing.T) {
	source := rig.ReadFile(t, rig.Root+"/server/syntax/src/selector/builtin.rs")
	caches := []string{`{"resource":"example.com/v1/widgets","namespaces":["team"]}`, `{"resource":"gateway.networking.k8s.io/v1/gateways"}`}
	for _, group := range regexp.MustCompile(`(?m)^    "([a-z.]+)",$`).FindAllStringSubmatch(source, -1) {
		caches = append(caches, fmt.Sprintf(`{"resource":"%s/v1/things"}`, group[1]))
	}
	list := "[" + strings.Join(caches, ",") + "]"
	config := rig.WriteFile(t, t.TempDir()+"/config.json", `{"caches":`+list+"}")
	least := leastRules(t, "--config", config, "--auth", "--lease=team/leader", "--service-account=platform:informerd")
	rig.Equal(t, "reads of CRDs", strings.Count(least, "customresourcedefinitions"), 2)
	rig.Equal(t, "rights", grants(t, render(t, "--set-json", "caches="+list)), grants(t, least))
}

func TestSidecarExampleGrantsTheLeastRights(t *testing.T) {
	example := rig.Root + "/deploy/sidecar-example"
	least := leastRules(t, "--config", example+"/config.yaml", "--service-account=shop:controller")
	rig.Equal(t, "rights", grants(t, rig.ReadFile(t, example+"/rbac.yaml")), grants(t, least))
}

func TestChartRefusesValuesThatCannotWork(t *testing.T) {
	for value, want := range map[string]string{
		`caches=[]`:                        "set `caches`",
		`caches=[{"resource":"deploy"}]`:   `spell "deploy" with its API version and plural`,
		`tls.secretName=""`:                "set `tls.secretName`",
		`leases=[{"name":"leader-alone"}]`: "each needs a namespace",
		`kube={"enable":true}`:             "'enable' not allowed",
		`kube.enabled="false"`:             "want boolean",
	} {
		output, err := exec.Command("helm", append(helmTemplate, "--set-json", value)...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%s: want an error with %q, got %v: %s", value, want, err, output)
		}
	}
}

func TestNetworkPolicyWithNoPeersAdmitsNoOne(t *testing.T) {
	var policy struct{ Spec struct{ Ingress []any } }
	manifest := render(t, "--show-only=templates/networkpolicy.yaml", "--set-json", `networkPolicy={"clients":[],"scrapers":[]}`)
	rig.Check(t, yaml.Unmarshal([]byte(manifest), &policy))
	rig.Equal(t, "ingress rules", len(policy.Spec.Ingress), 0)
}
