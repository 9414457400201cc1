package deploy

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"informerd/tests/rig"
)

func TestThePrometheusRuleHasTheAlertRules(t *testing.T) {
	type rules struct{ Groups []any }
	var groups []any
	for _, path := range []string{"/deploy/alerts.yaml", "/deploy/chart/files/caller-alerts.yaml"} {
		var file rules
		rig.Check(t, yaml.Unmarshal([]byte(rig.ReadFile(t, rig.Root+path)), &file))
		groups = append(groups, file.Groups...)
	}
	rig.Equal(t, "the groups", rendered[struct{ Spec rules }](t, "prometheusrule.yaml").Spec.Groups, groups)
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

// servesEveryMetric requires a series for each metric that the dashboard or the rules read. The
// server must have had a caller, a queue and a request to its Kubernetes API.
func (s server) servesEveryMetric(t *testing.T) {
	client := http.Client{Timeout: rig.Patience}
	response, err := client.Get("http://" + s.addresses[7412] + "/metrics")
	rig.Check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	rig.Check(t, err)

	queries := strings.Join(dashboardQueries(t), "\n") + render(t, "--show-only=templates/prometheusrule.yaml")
	for _, name := range regexp.MustCompile(`\b(informerd|process)_\w+`).FindAllString(queries, -1) {
		if !regexp.MustCompile(`(?m)^` + name + `[{ ]`).Match(page) {
			t.Errorf("/metrics has no series of %s", name)
		}
	}
}
