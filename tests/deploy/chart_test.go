package deploy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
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

func TestChartNarrowsRightsAsRBACDoes(t *testing.T) {
	const caches = `[
		{"resource": "v1/secrets", "namespaces": ["a", "b"], "fieldSelector": "type=Opaque,metadata.name==one"},
		{"resource": "v1/secrets", "namespaces": ["b"]},
		{"resource": "v1/nodes", "fieldSelector": "metadata.name=${NODE_NAME}"},
		{"resource": "v1/services", "fieldSelector": "metadata.name!=kubernetes", "namespaceSelector": " "},
		{"resource": "v1/services", "namespaces": ["c"], "fieldSelector": "metadata.name=web"},
		{"resource": "v1/configmaps", "fieldSelector": "metadata.name=settings"},
		{"resource": "v1/configmaps", "namespaces": ["a"], "fieldSelector": "metadata.name=settings"}]`
	config := rig.WriteFile(t, t.TempDir()+"/config.json", `{"caches":`+caches+"}")
	least := leastRules(t, "--config", config, "--auth", "--lease=team/leader", "--service-account=platform:informerd")
	rig.Equal(t, "rights", grants(t, render(t, "--set-json", "caches="+caches)), grants(t, least))
}

// rendered returns the one object of a template.
func rendered[T any](t *testing.T, template string, args ...string) T {
	t.Helper()
	var object T
	rig.Check(t, yaml.Unmarshal([]byte(render(t, append(args, "--show-only=templates/"+template)...)), &object))
	return object
}

func TestAChangeOfConfigLeavesThePodsAlone(t *testing.T) {
	changed := `--set-json={
		"caches": [{"resource": "v1/pods", "indexes": {"image": "cel(object.spec.containers.map(c, c.image))"}}],
		"limits": {"maxConnections": 10, "perCaller": {"maxStreams": 5}},
		"callers": [{"username": "busy", "maxKeys": "1Mi"}]}`
	config := rendered[corev1.ConfigMap](t, "configmap.yaml", changed).Data["config.yaml"]
	for _, part := range []string{"cel(object.spec", "maxConnections: 10", "maxStreams: 5", "username: busy"} {
		requireIn(t, config, part)
	}
	rig.Equal(t, "the Deployment", rendered[any](t, "deployment.yaml", changed), rendered[any](t, "deployment.yaml"))
}

func TestValuesReachThePod(t *testing.T) {
	digest := "sha256:" + strings.Repeat("0", 64)
	deployment := rendered[appsv1.Deployment](t, "deployment.yaml", `--set-json={
		"image": {"tag": "v1", "digest": "`+digest+`"},
		"extraArgs": ["--on-demand"],
		"uid": 1000680000,
		"podLabels": {"tier": "pod", "app.kubernetes.io/name": "other"},
		"topologySpreadConstraints": [{"maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}]}`)
	pod := deployment.Spec.Template
	container := pod.Spec.Containers[0]
	rig.Equal(t, "the image", container.Image, "informerd:v1@"+digest)
	rig.Equal(t, "the pull policy", container.ImagePullPolicy, corev1.PullNever)
	rig.Equal(t, "the last argument", container.Args[len(container.Args)-1], "--on-demand")
	rig.Equal(t, "the last variable", container.Env[len(container.Env)-1].Name, "RUST_LOG")
	rig.Equal(t, "the user", *pod.Spec.SecurityContext.RunAsUser, 1000680000)
	rig.Equal(t, "the Deployment's label", deployment.Labels["tier"], "1")
	rig.Equal(t, "the pod's label", pod.Labels["tier"], "pod")
	rig.Equal(t, "the selector's label", pod.Labels["app.kubernetes.io/name"], "informerd")
	rig.Equal(t, "the pod has an affinity", pod.Spec.Affinity != nil, true)
	spread := only(t, pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey == "zone" })
	rig.Equal(t, "the pods that are spread", spread.LabelSelector, deployment.Spec.Selector)

	open := rendered[appsv1.Deployment](t, "deployment.yaml", "--set=uid=auto").Spec.Template.Spec.SecurityContext
	rig.Equal(t, "the IDs that are left to the platform", []*int64{open.RunAsUser, open.RunAsGroup, open.FSGroup}, make([]*int64, 3))
}

func TestTheCertificateNamesTheServiceAndFillsThePodsSecret(t *testing.T) {
	args := []string{"--set=tls.secretName=", "--set=tls.certificate.dnsNames={cache.example.com}"}
	certificate := rendered[struct {
		Spec struct {
			SecretName string
			DNSNames   []string
		}
	}](t, "certificate.yaml", args...).Spec
	for _, name := range []string{"informerd.platform.svc", "cache.example.com"} {
		rig.Equal(t, "the certificate has "+name, slices.Contains(certificate.DNSNames, name), true)
	}
	volumes := rendered[appsv1.Deployment](t, "deployment.yaml", args...).Spec.Template.Spec.Volumes
	mounted := only(t, volumes, func(volume corev1.Volume) bool { return volume.Secret != nil }).Secret.SecretName
	rig.Equal(t, "the Secrets", []string{certificate.SecretName, mounted}, []string{"informerd-tls", "informerd-tls"})
}

func TestTheTLSPortKeepsItsNameAndStatesItsProtocol(t *testing.T) {
	port := rendered[corev1.Service](t, "service.yaml").Spec.Ports[0]
	rig.Equal(t, "the name and the protocol", []string{port.Name, *port.AppProtocol}, []string{"grpc", "tls"})
	renamed := rendered[corev1.Service](t, "service.yaml", "--set=service.portName=tls-grpc").Spec.Ports[0]
	rig.Equal(t, "the name and the target", []string{renamed.Name, renamed.TargetPort.StrVal}, []string{"tls-grpc", "grpc"})
}

func TestNetworkPolicyWithNoPeersAdmitsNoOne(t *testing.T) {
	var policy struct{ Spec struct{ Ingress []any } }
	manifest := render(t, "--show-only=templates/networkpolicy.yaml", "--set-json", `networkPolicy={"clients":[],"scrapers":[]}`)
	rig.Check(t, yaml.Unmarshal([]byte(manifest), &policy))
	rig.Equal(t, "ingress rules", len(policy.Spec.Ingress), 0)
}
