package deploy

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"informerd/tests/rig"
)

func TestThePrometheusRuleHasTheAlertRules(t *testing.T) {
	var rules any
	rig.Check(t, yaml.Unmarshal([]byte(rig.ReadFile(t, rig.Root+"/deploy/alerts.yaml")), &rules))
	rig.Equal(t, "the rules", rendered[struct{ Spec any }](t, "prometheusrule.yaml").Spec, rules)
}

// dashboardQueries returns the PromQL of the dashboard's panels.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text := rendered[corev1.ConfigMap](t, "dashboard.yaml").Data["informerd.json"]
	rig.Check(t, json.Unmarshal([]byte(text), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	if len(queries) == 0 {
		t.Fatalf("no queries in:\n%s", text)
	}
	return queries
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var rules []map[string]string
	for _, query := range dashboardQueries(t) {
		rules = append(rules, map[string]string{"record": "query", "expr": query})
	}
	file, err := yaml.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	rig.Check(t, err)
	rig.Run(t, "", "promtool", "check", "rules", "--lint=none", rig.WriteFile(t, t.TempDir()+"/rules.yaml", string(file)))
}
