//! The forms that informerctl shares with kubectl print what the real kubectl prints.

use std::path::PathBuf;

use futures::{StreamExt, stream};
use informerd_tests::{Api, Scratch, Sidecar, eventually, unique};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Finished, Running, command, finish};
use crate::fixture::{Space, assert_mentions, custom};

/// Both programs, set up for one namespace of one cluster.
pub struct Pair {
    pub space: Space,
    pub sidecar: Sidecar,
    kubeconfig: PathBuf,
    home: Scratch,
}

impl Pair {
    pub async fn start() -> Self {
        let (plane, space) = Space::shared().await;
        let kubeconfig = plane.kubeconfig();
        let sidecar = Sidecar::start(&kubeconfig, &[]).await;
        Self { space, sidecar, kubeconfig, home: Scratch::new() }
    }

    /// Another informerd, which caches only `resource` in the namespace.
    pub async fn narrow_sidecar(&self, resource: &str) -> Sidecar {
        let config = json!({"caches": [{"resource": resource, "namespaces": [self.space.name]}]});
        Sidecar::with_config(&self.kubeconfig, &config.to_string(), &[]).await
    }

    /// The words of `line` are split at spaces, and `␣` is a space within a word.
    fn with_line(&self, mut command: Command, line: &str) -> Command {
        command.env("KUBECONFIG", &self.kubeconfig).env("HOME", self.home.path());
        command.args(["-n", &self.space.name]);
        command.args(line.split_whitespace().map(|word| word.replace('␣', " ")));
        command
    }

    pub fn kubectl(&self, line: &str) -> Command {
        let mut command = Command::new("kubectl");
        command.env_clear().env("PATH", informerd_tests::tool_path()).kill_on_drop(true);
        self.with_line(command, line)
    }

    pub fn informerctl(&self, line: &str) -> Command {
        self.with_line(command(self.sidecar.address(), ""), line)
    }

    /// What informerctl and kubectl do with `line`, in that order.
    pub async fn run(&self, line: &str) -> [Finished; 2] {
        let (mut ours, mut theirs) = (self.informerctl(line), self.kubectl(line));
        tokio::join!(finish(&mut ours), finish(&mut theirs)).into()
    }

    /// kubectl's output for `line`, once the apiserver's discovery has the new CRD that it needs.
    pub async fn once_discovered(&self, line: &str) -> String {
        eventually("discovery to have the CRD", async || {
            // kubectl must not keep a discovery that lacks it.
            let folder = Scratch::new();
            let done = finish(self.kubectl(line).arg("--cache-dir").arg(folder.path())).await;
            (done.code == Some(0)).then_some(done.stdout)
        })
        .await
    }

    /// Each line must succeed, and print the same bytes with both programs.
    pub async fn assert_same(&self, lines: &[&str]) {
        let compare = async |line: &&str| {
            let [ours, theirs] = self.run(line).await;
            assert!(theirs.code == Some(0) && !theirs.stdout.is_empty(), "{line}: {theirs:?}");
            assert_eq!(
                (ours.code, &ours.stdout),
                (theirs.code, &theirs.stdout),
                "{line}: {ours:?}"
            );
        };
        stream::iter(lines).for_each_concurrent(4, compare).await;
    }

    /// Creates an object in the namespace, and then sets its `status` if it has one.
    pub async fn create(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        mut object: Value,
    ) -> Value {
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        object["metadata"]["name"] = name.into();
        if kind != "Node" {
            object["metadata"]["namespace"] = self.space.name.as_str().into();
        }
        let mut created = self.space.api.create(&object).await;
        if let Some(status) = object.get("status") {
            created["status"] = status.clone();
            let path = format!("{}/status", Api::object_path(&created));
            created = self.space.api.request("PUT", &path, &created).await;
        }
        created
    }
}

pub fn pod_spec(names: &[&str]) -> Value {
    let container = |(place, name): (usize, &&str)| json!({"name": name, "image": format!("{name}:1"), "ports": [{"containerPort": 80 + place}]});
    json!({"containers": names.iter().enumerate().map(container).collect::<Value>()})
}

/// A Deployment's spec, which also fits the other workloads of `apps`.
pub fn workload_spec() -> Value {
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(&["a", "b"])});
    json!({"selector": {"matchLabels": labels}, "template": template})
}

/// A table's rows, cut into cells where its headers start.
pub fn cells(table: &str) -> Vec<Vec<String>> {
    let header = format!("  {}", table.lines().next().unwrap_or_default());
    let is_start =
        |at: &usize| header[*at..].starts_with("  ") && !header[*at..].starts_with("   ");
    let starts: Vec<_> = (0..header.len()).filter(is_start).chain([usize::MAX]).collect();
    let cell = |line: &str, span: &[usize]| {
        String::from_iter(line.chars().take(span[1]).skip(span[0])).trim().to_owned()
    };
    table.lines().map(|line| starts.windows(2).map(|span| cell(line, span)).collect()).collect()
}

async fn shop() -> Pair {
    let pair = Pair::start().await;
    let notes = json!({"a.io/note": "<b> & \"é\"", "plain": "x"});
    let metadata = json!({"labels": {"tier": "db", "a.io/name": "one"}, "annotations": notes});
    let spec = pod_spec(&["a", "b", "c"]);
    pair.create("v1", "Pod", "one", json!({"metadata": metadata, "spec": spec})).await;
    pair.create("v1", "Pod", "web", json!({"spec": pod_spec(&["d"])})).await;
    let headless = json!({"spec": {"clusterIP": "None", "ports": [{"port": 80}]}});
    pair.create("v1", "Service", "web", headless).await;
    pair.create("apps/v1", "Deployment", "web", json!({"spec": workload_spec()})).await;
    pair
}

#[tokio::test]
async fn templates_and_custom_columns_print_the_same_bytes() {
    let pair = shop().await;
    let template = pair.home.write("template", "{range .items[*]}{.metadata.name}\n{end}");
    let columns =
        pair.home.write("columns", "NAME  FIRST\nmetadata.name  .spec.containers[0].name\n");
    pair.assert_same(&[
        "get po -o jsonpath={.kind}:{.apiVersion}:{.items[*].metadata.name}{.absent}",
        r#"get po -o jsonpath={range␣.items[*]}{.metadata.name}{"\t"}{range␣@.spec.containers[*]}[{.image}]{end}{'\n'}{end}"#,
        "get po -o jsonpath={.items[*]['metadata.name',␣'status.phase']}|{..image}",
        "get po one -o jsonpath={.spec.containers[1:].name}|{.spec.containers[::2].name}|{.spec.containers[2,0,0].name}|{$.spec.containers[-1].name}",
        "get po one -o jsonpath={.spec.containers[?(@.ports[0].containerPort>80)].name}|{.spec.containers[?(@.name<=\"b\")].name}|{.spec.containers[?(@.name<@.image)].name}",
        r"get po one -o jsonpath={.metadata.annotations}{.spec.containers[0]}{.metadata.labels.a\.io/name}{.metadata.labels['a\.io/name']}{.spec.priority}{.spec.enableServiceLinks}",
        "get po one -o jsonpath-as-json={.spec.containers[*].ports}{.absent}{.metadata.annotations}",
        &format!("get po -o jsonpath-file={}", template.display()),
        r"get po -o custom-columns=N:.metadata.name,IMAGES:spec.containers[*].image,X:{.spec.priority},LABELS:.metadata.labels,PORTS:..ports,NAME:.metadata.labels.a\.io/name",
        "get po,svc --no-headers -o custom-columns=KIND:.kind,NAME:.metadata.name",
        "get po -l absent -o custom-columns=NAME:.metadata.name",
        &format!("get po -o custom-columns-file={}", columns.display()),
    ])
    .await;

    let [ours, theirs] = pair.run("get po -o jsonpath={.items[2].kind}").await;
    for done in [ours, theirs] {
        assert!(done.code != Some(0) && done.stdout.is_empty(), "{done:?}");
        assert_mentions(done.stderr, &["array index out of bounds: index 2, length 2"]);
    }
}

#[tokio::test]
async fn objects_are_named_in_the_same_ways() {
    let pair = shop().await;
    pair.assert_same(&[
        "get po web one -o name",
        "get deploy/web -o jsonpath={.kind}",
        "get deploy/web svc/web -o jsonpath={.kind}:{.items[*].kind}",
        "get svc,po -o name",
        "get po,deployments.apps web -o name",
        "-o name -l tier=db get po",
    ])
    .await;

    let [ours, theirs] = pair.run("get po absent web -o name").await;
    assert_eq!((ours.code, &*ours.stdout), (theirs.code, &*theirs.stdout));
    assert_mentions(ours.stderr, &["\"absent\" not found"]);

    // The tables differ only in their middle columns.
    for line in ["get po --show-labels", "get po,svc,cm,deploy --show-labels"] {
        let ends = |row: &str| {
            let mut words = row.split_whitespace().map(String::from);
            (words.next(), words.next_back())
        };
        let [ours, theirs] =
            pair.run(line).await.map(|it| Vec::from_iter(it.stdout.lines().map(ends)));
        assert!(ours.len() > 2 && ours == theirs, "{ours:?} and {theirs:?}");
    }
}

#[tokio::test]
async fn a_category_has_the_same_members() {
    let pair = shop().await;
    let category = unique("toys");
    let mut crd = Api::crd(&format!("{category}.example.com"), "Kite");
    crd["spec"]["names"]["categories"] = json!([category]);
    pair.space.api.install_crd(&crd).await;
    pair.space.api.create(&custom(&crd, &pair.space.name, "red")).await;
    let line = format!("get {category},svc -o name");
    let theirs = pair.once_discovered(&line).await;
    assert_eq!(finish(&mut pair.informerctl(&line)).await.stdout, theirs);

    let [ours, theirs] = pair.run("get all -o name").await;
    assert_eq!((&*ours.stdout, &*ours.stderr), (&*theirs.stdout, ""));
    assert_eq!(ours.stdout.lines().count(), 4);

    let alone = finish(pair.informerctl("get all -o name").env_remove("KUBECONFIG")).await;
    assert_eq!(alone.stdout, theirs.stdout);
    assert_mentions(alone.stderr, &["only the built-in resources"]);

    let narrow = pair.narrow_sidecar("services").await;
    let part = finish(pair.informerctl("get all -o name --address").arg(narrow.address())).await;
    assert_eq!((part.code, &*part.stdout), (Some(0), "service/web\n"));
    assert_mentions(part.stderr, &["left out: pods,", "deployments.apps"]);
}

#[tokio::test]
async fn a_watch_prints_the_same_objects() {
    let pair = Pair::start().await;
    pair.space.put("a", "1").await;
    pair.space.put("b", "1").await;
    let template = r#"-o jsonpath={.metadata.name}={.data.value}{"\n"}"#;
    let mut watches = Vec::new();
    for (line, first, later) in [
        (format!("get cm -w {template}"), &["a=1", "b=1"][..], &["b=2", "a=2", "a=2"][..]),
        (format!("get cm/a --watch {template}"), &["a=1"], &["a=2", "a=2"]),
        ("get cm a -w -o custom-columns=NAME:.metadata.name".into(), &["NAME", "a"], &["a", "a"]),
    ] {
        // kubectl starts to watch a named object only after it has printed it, and drops the first
        // event. So only its list can be compared with no race.
        let theirs = line.contains("cm -w").then(|| pair.kubectl(&line));
        for mut command in [pair.informerctl(&line)].into_iter().chain(theirs) {
            let mut watch = Running::start(&mut command);
            for expected in first {
                assert_eq!(watch.line().await, *expected, "{command:?}");
            }
            watches.push((watch, later));
        }
    }
    pair.space.put("b", "2").await;
    pair.space.put("a", "2").await;
    pair.space.delete("a").await;
    for (mut watch, later) in watches {
        for expected in later {
            assert_eq!(watch.line().await, *expected);
        }
    }
    let [ours, theirs] = pair.run("get cm absent -w").await;
    assert_eq!((ours.code, theirs.code), (Some(1), Some(1)));
}
