//! `informerd serve --from`, which serves files and no cluster. It is read with informerctl.

mod cluster;
mod reading;

use std::{
    fs,
    path::Path,
    process::{Output, Stdio},
};

use informerd_tests::{Process, Scratch, Sidecar, binary, eventually, tool_path, within};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::UnixStream,
    process::Command,
};

use crate::fixture::assert_mentions;

/// A running `informerd serve --from`, which has no kubeconfig.
struct Served {
    process: Process,
    dir: Scratch,
    address: String,
}

impl Served {
    fn spawn(path: &Path, flags: &[&str]) -> Self {
        let dir = Scratch::new();
        let address = format!("unix://{}/socket", dir.path().display());
        let mut command = Sidecar::command();
        command.args(["serve", "--listen", &address, "--from"]).arg(path).args(flags);
        let process = Process::spawn_logged(&mut command, &dir.path().join("log"));
        Self { process, dir, address }
    }

    async fn start(path: &Path, flags: &[&str]) -> Self {
        let mut served = Self::spawn(path, flags);
        eventually("informerd to listen", async || {
            assert_eq!(served.process.exited(), None, "{}", served.log());
            UnixStream::connect(served.dir.path().join("socket")).await.ok()
        })
        .await;
        served
    }

    /// Serves one file, which is gone once it has been read.
    async fn text(text: impl AsRef<[u8]>, flags: &[&str]) -> Self {
        Self::start(&Scratch::new().write("objects.yaml", text), flags).await
    }

    /// What a start that must fail prints.
    async fn refusal(path: &Path, flags: &[&str]) -> String {
        let mut served = Self::spawn(path, flags);
        let status = within("informerd to exit", served.process.wait()).await;
        assert!(matches!(status.code(), Some(1 | 2)), "{status}: {}", served.log());
        served.log()
    }

    fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }

    async fn objects(&self, line: &str) -> Vec<Value> {
        objects(&self.address, line).await
    }

    /// The `namespace/name` of each object that a command prints.
    async fn keys(&self, line: &str) -> Vec<String> {
        let key = |object: &Value| {
            let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
            format!("{}/{}", text("namespace"), text("name"))
        };
        self.objects(line).await.iter().map(key).collect()
    }

    /// The error of a command that must fail.
    async fn error(&self, line: &str) -> String {
        let output = finish(&self.address, line).await;
        assert!(!output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }
}

/// informerctl with the words of `line`, cut off from the user's own cluster and settings.
fn informerctl(address: &str, line: &str) -> Command {
    let mut command = Command::new(binary("informerctl"));
    command.env_clear().env("PATH", tool_path()).env("HOME", "/nonexistent");
    command.env("INFORMERD_ADDRESS", address).args(line.split_whitespace());
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

async fn finish(address: &str, line: &str) -> Output {
    within("informerctl", informerctl(address, line).output()).await.unwrap()
}

/// The objects that a `list` or an `index` prints.
async fn objects(address: &str, line: &str) -> Vec<Value> {
    let output = finish(address, &format!("{line} -o json --wait 1m")).await;
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    let mut list: Value = serde_json::from_slice(&output.stdout).unwrap();
    serde_json::from_value(list["items"].take()).unwrap()
}

const SHOP: &str = "\
apiVersion: v1
kind: Namespace
metadata: {name: shop, namespace: ignored, labels: {team: web}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec: {replicas: 2}
---
apiVersion: v1
kind: Pod
metadata:
  generateName: web-
  namespace: shop
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]
spec: {nodeName: one}
---
apiVersion: v1
kind: Pod
metadata: {name: lone}
spec: {nodeName: two}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2}
";

#[tokio::test]
async fn manifests_get_what_an_apiserver_adds_and_the_same_at_each_start() {
    let served = Served::text(SHOP, &[]).await;
    assert_eq!(served.keys("list ns -l kubernetes.io/metadata.name=shop").await, ["/shop"]);
    assert_eq!(served.keys("list po -A").await, ["default/lone", "shop/web-00001"]);
    assert!(served.keys("list services -A").await.is_empty());

    let deployments = served.objects("list deploy -A").await;
    let metadata = &deployments[0]["metadata"];
    assert_eq!(metadata["resourceVersion"], "1");
    assert_eq!(metadata["generation"], 1);
    let uid = metadata["uid"].as_str().unwrap();
    assert_eq!(served.keys(&format!("index pods owner {uid} -A")).await, ["shop/web-00001"]);

    let secret = &served.objects("list secrets").await[0];
    assert_eq!(secret["data"], json!({"password": "aHVudGVyMg=="}));
    assert_eq!(secret["type"], "Opaque");
    assert_eq!(secret.get("stringData"), None);

    assert_eq!(Served::text(SHOP, &[]).await.objects("list deploy -A").await, deployments);
    assert!(!served.log().contains("WARN"), "{}", served.log());
}

#[tokio::test]
async fn a_config_file_narrows_the_caches_as_it_does_on_a_cluster() {
    let dir = Scratch::new();
    let config = "caches:
      - {resource: pods, labelSelector: app, fieldSelector: spec.nodeName=one}
      - {resource: deploy, namespaceSelector: team=web, metadataOnly: true}";
    let config = dir.write("config.yaml", config);
    let served = Served::text(SHOP, &["--config", config.to_str().unwrap()]).await;
    assert_eq!(served.keys("list pods -A --cached-scope").await, ["shop/web-00001"]);
    let deployments = served.objects("list deploy -n shop --cached-scope").await;
    assert_eq!(deployments[0]["metadata"]["name"], "web");
    assert_eq!(deployments[0].get("spec"), None);
    assert_mentions(served.error("list secrets").await, &["--cache secrets"]);
}

#[tokio::test]
async fn a_custom_resource_follows_its_crd_and_is_guessed_without_one() {
    let text = "\
{apiVersion: example.com/v1, kind: Mouse, metadata: {name: a}, spec: {size: s, age: 1}}
---
{apiVersion: example.com/v1, kind: Gateway, metadata: {name: b, namespace: shop}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: mice.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Mouse, plural: mice, shortNames: [ms]}
  versions:
    - {name: v1, served: true}
    - {name: v2, served: true, selectableFields: [{jsonPath: .spec.size}]}
    - {name: v3, served: false}
";
    let served = Served::text(text, &[]).await;
    assert_eq!(served.objects("list ms").await[0]["apiVersion"], "example.com/v2");
    assert_eq!(served.objects("list example.com/v1/mice").await[0]["apiVersion"], "example.com/v1");
    assert_eq!(served.keys("list mice --field-selector spec.size=s").await, ["default/a"]);
    let error = served.error("list mice --field-selector spec.age=1").await;
    assert_mentions(error, &["spec.age", "selectableFields"]);

    assert_eq!(served.keys("list gateways -n shop").await, ["shop/b"]);
    assert_mentions(served.log(), &["objects.yaml:3", "example.com/v1/gateways, namespaced"]);
    assert_mentions(served.error("list widgets").await, &["does not serve"]);
}

#[tokio::test]
async fn a_queue_works_under_a_lease_that_a_dump_shows_as_held() {
    let lease = "\
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: lock, namespace: shop}
spec: {holderIdentity: gone, leaseDurationSeconds: 100000}";
    let served = Served::text(format!("{SHOP}---\n{lease}"), &[]).await;
    let line = "run q deploy -A --owns pods --lease shop/lock -- sh -c";
    let mut command = informerctl(&served.address, line);
    command.arg("echo $INFORMERD_NAME $INFORMERD_ABSENT").stdout(Stdio::piped());
    let mut controller = command.stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(controller.stdout.take().unwrap()).lines();
    let mut next = async || within("an item", lines.next_line()).await.unwrap().unwrap();
    assert_eq!(next().await, "web");

    assert!(finish(&served.address, "enqueue q other -n shop").await.status.success());
    assert_eq!(next().await, "other NOT_FOUND");
    assert_eq!(served.objects("list leases -A").await[0]["spec"]["holderIdentity"], "gone");
}

#[tokio::test]
async fn flags_that_need_a_cluster_are_refused() {
    let dir = Scratch::new();
    let file = dir.write("shop.yaml", SHOP);
    for flags in [&["--kubeconfig", "/nonexistent"][..], &["--context", "other"], &["--auth"]] {
        assert_mentions(Served::refusal(&file, flags).await, &["--from", flags[0]]);
    }
}
