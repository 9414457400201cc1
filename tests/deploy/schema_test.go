package deploy

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"informerd/tests/rig"
)

func TestChartRefusesValuesThatCannotWork(t *testing.T) {
	for value, want := range map[string]string{
		`caches=[]`:                      "set `caches`",
		`caches=[{"resource":"deploy"}]`: `spell "deploy" with its API version and plural`,
		`caches=[{"resource":"v1/pods","namespace":"a"}]`:       "'namespace' not allowed",
		`caches=[{"resource":"v1/pods","namespaces":[]}]`:       "minItems",
		`caches=[{"resource":"v1/pods","namespaces":[""]}]`:     "minLength",
		`caches=[{"resource":"v1/pods","namespaces":["${A}"]}]`: "with no variable",
		`replicaCount=5`: "'replicaCount' not allowed",
		`tls={"secretName":"","certificate":{"enabled":false}}`: "set `tls.secretName`",
		`tls.certificate.issuerRef.name=""`:                     "set `tls.certificate.issuerRef.name`",
		`leases=[{"name":"leader-alone"}]`:                      "each needs a namespace",
		`limits={"maxStream":1}`:                                "'maxStream' not allowed",
		`limits={"perCaller":{"logBytes":1}}`:                   "'logBytes'",
		`callers=[{"maxStreams":1}]`:                            "missing property 'username'",
		`kube={"enable":true}`:                                  "'enable' not allowed",
		`kube.enabled="false"`:                                  "want boolean",
		`networkPolicy.enabled="false"`:                         "does not match pattern",
		`uid=0`:                                                 "minimum",
	} {
		output, err := exec.Command("helm", append(helmTemplate, "--set-json", value)...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%s: want an error with %q, got %v: %s", value, want, err, output)
		}
	}
}

// An upgrade with --reuse-values renders the new templates with the old values and no new default.
func TestReleasedValuesNeedNoNewDefaults(t *testing.T) {
	withoutDefaults := t.TempDir()
	rig.Check(t, os.CopyFS(withoutDefaults, os.DirFS(rig.Root+"/deploy/chart")))
	rig.Check(t, os.Remove(withoutDefaults+"/values.yaml"))
	const values = "--values=" + rig.Root + "/tests/compat/testdata/values.yaml"
	rig.Equal(t, "the manifests",
		rig.Run(t, "", "helm", "template", withoutDefaults, values),
		rig.Run(t, "", "helm", "template", rig.Root+"/deploy/chart", values))
}

func TestUnusualValuesThatWorkedStillPass(t *testing.T) {
	manifests := rig.Run(t, "", "helm", "template", rig.Root+"/deploy/chart", "--values=unusual-values.yaml")
	for _, part := range []string{"replicas: 3", "informerd:1.5", "kind: NetworkPolicy", `namespace: "2024"`} {
		requireIn(t, manifests, part)
	}
}

// informerd lists the keys of a section when it refuses an unknown one.
func TestTheSchemaHasEveryKeyOfTheConfigFile(t *testing.T) {
	schema := rig.ReadFile(t, rig.Root+"/deploy/chart/values.schema.json")
	for _, config := range []string{"zzz: 1", "caches: [{zzz: 1}]", "limits: {zzz: 1}", "limits: {perCaller: {zzz: 1}}", "callers: [{zzz: 1}]"} {
		file := rig.WriteFile(t, t.TempDir()+"/config.yaml", config)
		// The exit code is that of a refusal.
		output, _ := exec.Command(rig.Env(t, "INFORMERD_BIN"), "check-config", file).CombinedOutput()
		_, keys, found := strings.Cut(strings.TrimSpace(string(output)), "the keys here are ")
		if !found {
			t.Fatalf("%s: no list of keys in: %s", config, output)
		}
		for key := range strings.SplitSeq(keys, ", ") {
			if !strings.Contains(schema, `"`+key+`"`) {
				t.Errorf("add the key %s to values.schema.json", key)
			}
		}
	}
}
