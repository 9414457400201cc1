//! The choice between a kubeconfig and the pod's own cluster. The end-to-end tests, which have
//! kubectl as their judge, can't put files where a pod has its service account.

use std::fs;

use super::Environment;

const OWN: &str = "https://[fd00::1]:443";
const OTHER: &str = "https://other.example";
const KUBECONFIG: &str = "
current-context: other
contexts: [{name: other, context: {cluster: other}}]
clusters: [{name: other, cluster: {server: 'https://other.example'}}]
";

#[test]
fn a_pod_reads_its_own_cluster_only_if_nothing_names_another() {
    // The text of ~/.kube/config, KUBECONFIG, --kubeconfig and --context, and then the server, or
    // words of the refusal.
    for (home, variable, file, context, expected) in [
        (None, None, None, None, OWN),
        (Some(""), None, None, None, OWN),
        (Some(KUBECONFIG), None, None, None, OTHER),
        (Some("current-context: gone"), None, None, None, "no context \"gone\""),
        (Some("{"), None, None, None, "not valid YAML"),
        (None, Some("missing:real"), None, None, OTHER),
        (None, Some("missing"), None, None, "no file of KUBECONFIG exists"),
        (Some(KUBECONFIG), Some("missing"), None, None, "no file of KUBECONFIG exists"),
        (None, Some("empty"), None, None, "no current-context"),
        (None, Some("."), None, None, "directory"),
        (None, None, Some("missing"), None, "there is no file"),
        (None, None, Some("empty"), None, "no current-context"),
        (None, None, None, Some("other"), "there is no file"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::create_dir(path(".kube")).unwrap();
        let files = [("token", "t"), ("real", KUBECONFIG), ("empty", "")];
        for (name, text) in files.into_iter().chain(home.map(|text| (".kube/config", text))) {
            fs::write(path(name), text).unwrap();
        }
        let list = |names: &str| std::env::join_paths(names.split(':').map(path)).unwrap();
        let environment = Environment {
            kubeconfig: variable.map(list),
            home: Some(path("")),
            service: Some(("fd00::1".into(), "443".into())),
            service_account: path(""),
        };
        let found = match environment.load(file.map(path).as_deref(), context) {
            Ok(context) => context.server.to_string(),
            Err(error) => error.to_string(),
        };
        assert!(found.contains(expected), "{home:?} {variable:?} {file:?} {context:?}: {found}");
    }
}
