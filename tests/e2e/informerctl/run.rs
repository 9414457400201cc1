//! run and enqueue: a shell script as a controller.

use std::{fs, path::PathBuf, process::Stdio};

use informerd_tests::{Scratch, Sidecar, config_map, eventually, within};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{Running, assert_fails, command, output};
use crate::fixture::{Space, assert_mentions, proxied};

pub fn controller(sidecar: &Sidecar, flags: &str, script: &str) -> Running {
    Running::start(command(sidecar.address(), &format!("run q cm {flags} -- sh -c")).arg(script))
}

pub fn terminate(running: &Running) {
    let pid = Pid::from_raw(running.child.id().unwrap().cast_signed()).unwrap();
    kill_process(pid, Signal::TERM).unwrap();
}

/// A controller whose standard error is kept.
struct Logged {
    run: Running,
    log: PathBuf,
    _folder: Scratch,
}

impl Logged {
    fn start(sidecar: &Sidecar, flags: &str, script: &str) -> Self {
        let folder = Scratch::new();
        let log = folder.path().join("log");
        let mut command = command(sidecar.address(), &format!("run q cm {flags} -- sh -c"));
        let stderr = Stdio::from(fs::File::create(&log).unwrap());
        Self { run: Running::with_stderr(command.arg(script), stderr), log, _folder: folder }
    }

    /// The whole log, once it has `text`.
    async fn log_with(&self, text: &str) -> String {
        eventually(text, async || fs::read_to_string(&self.log).ok().filter(|it| it.contains(text)))
            .await
    }
}

#[tokio::test]
async fn the_exit_code_and_the_report_files_are_the_outcome() {
    let (plane, space) = Space::shared().await;
    space.put("a", "payload").await;
    let (sidecar, folder) = (Sidecar::start(&plane.kubeconfig(), &[]).await, Scratch::new());
    let script = format!(
        r#"cd {}
        echo "$INFORMERD_NAMESPACE/$INFORMERD_NAME $INFORMERD_ATTEMPT $INFORMERD_ABSENT$(grep -o payload)"
        mkdir failed && exit 1
        mkdir requeued && echo 10ms > "$INFORMERD_REQUEUE_AFTER" && exit 0
        exit 65"#,
        folder.path().display()
    );
    let (at, ns) = (sidecar.address(), &space.name);
    let mut run = controller(&sidecar, &format!("-n {ns}"), &script);
    for attempt in [1, 2, 1] {
        assert_eq!(run.line().await, format!("{ns}/a {attempt} payload"));
    }
    output(at, &format!("enqueue q $(true);x -n {ns}")).await;
    assert_eq!(run.line().await, format!("{ns}/$(true);x 1 NOT_FOUND"));
    assert_mentions(output(at, "status").await, &["ACTIVE", &format!("{ns}/a"), "65"]);

    assert_fails(at, "enqueue nonesuch a", 4, &["nonesuch"]).await;
    assert_fails(at, "run q cm -- no-such-program", 4, &["no-such-program"]).await;
    assert_fails(at, "run q cm --watches pods -- true", 2, &["mapping"]).await;
}

#[tokio::test]
async fn owned_and_watched_objects_wake_the_command_under_a_lease() {
    let (plane, space) = Space::shared().await;
    let (owner, ns) = (space.put("owner", "account").await, &space.name);
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let flags = format!(
        "-n {ns} -l name --owns cm;selector=child --watches sa;by-index=.data.value \
         --watches podtemplates;key={ns}/all --lease {ns}/lock --concurrency 2"
    );
    let mut run = controller(&sidecar, &flags, "echo $INFORMERD_NAME");
    let mut first = [run.line().await, run.line().await];
    first.sort();
    assert_eq!(first, ["all", "owner"]);
    let leases = space.api.list("coordination.k8s.io/v1/Lease", ns).await;
    assert!(leases[0]["spec"]["holderIdentity"].is_string(), "{leases:?}");

    let mut child = config_map(ns, "child", "");
    child["metadata"]["labels"] = json!({"child": "yes"});
    child["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "controller": true,
        "uid": owner["metadata"]["uid"],
    }]);
    let metadata = json!({"namespace": ns, "name": "account"});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    for object in [child, account] {
        space.api.create(&object).await;
        assert_eq!(run.line().await, "owner");
    }
}

#[tokio::test]
async fn a_reported_write_holds_the_key_back() {
    let (plane, space) = Space::shared().await;
    space.put("a", "first").await;
    let (proxy, sidecar) = proxied(plane).await;
    space.watcher(&sidecar).await;
    proxy.hold("configmaps");
    let cache = Scratch::new();
    let script = format!(
        r#"grep -o second && exit
        kubectl --kubeconfig {} --cache-dir {} -n "$INFORMERD_NAMESPACE" patch cm a \
            -p '{{"data": {{"value": "second"}}}}' -o json >> "$INFORMERD_WROTE"
        echo 0 > "$INFORMERD_REQUEUE_AFTER"; echo patched"#,
        plane.kubeconfig().display(),
        cache.path().display()
    );
    let mut run = controller(&sidecar, &format!("-n {}", space.name), &script);
    assert_eq!(run.line().await, "patched");
    let withheld = async || (sidecar.status().await.queues[0].awaiting_writes == 1).then_some(());
    eventually("the key to be withheld", withheld).await;
    proxy.release("configmaps");
    assert_eq!(run.line().await, "second");
}

#[tokio::test]
async fn a_lost_sidecar_kills_the_command_and_a_signal_lets_it_finish() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let (mut sidecar, folder) = (Sidecar::start(&plane.kubeconfig(), &[]).await, Scratch::new());
    // The subshell is a child of the command, so it shows whether the whole group is killed.
    let script = format!(
        "cd {}; (echo started; while [ ! -e go ] && [ -d $PWD ]; do sleep 0.2; done; echo finished); true",
        folder.path().display()
    );
    let mut run = controller(&sidecar, &format!("-n {}", space.name), &script);
    assert_eq!(run.line().await, "started");
    sidecar.restart().await;
    assert_eq!(run.line().await, "started");

    terminate(&run);
    folder.write("go", "");
    assert_eq!(run.line().await, "finished");
    assert!(within("the exit", run.child.wait()).await.unwrap().success());
    assert_eq!(within("the end of the output", run.lines.next_line()).await.unwrap(), None);
}

#[tokio::test]
async fn a_failed_commands_last_lines_are_its_error_and_all_pass_through() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let folder = Scratch::new();
    // The background process holds the pipe open after the command has exited.
    let script = format!(
        "cd {}; (while [ ! -e go ] && [ -d $PWD ]; do sleep 0.1; done; echo afterwards >&2) &
        seq 50000 >&2; exit 65",
        folder.path().display()
    );
    let logged = Logged::start(&sidecar, &format!("-n {}", space.name), &script);
    let failed = async || sidecar.status().await.queues.pop()?.last_errors.pop();
    let lines = |from| (from..=50_000).map(|line| format!("{line}\n")).collect::<String>();
    let expected = format!("exit status: 65: {}", lines(49_991).trim_end());
    assert_eq!(eventually("the error", failed).await.error, expected);

    folder.write("go", "");
    assert!(logged.log_with("afterwards").await.starts_with(&lines(1)));
}

#[tokio::test]
async fn a_key_with_a_nul_is_skipped_and_control_characters_are_escaped() {
    // The server skips a NUL in a name that it finds at a path, but not in an object's own name.
    let nul =
        r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "before\u0000after"}}"#;
    let forger =
        r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x\nFORGED\u001b[31m"}}"#;
    let folder = Scratch::new();
    let file = folder.write("objects.json", [nul, forger].concat());
    let sidecar = Sidecar::from_files(&file).await;
    let logged = Logged::start(&sidecar, "-A", "exit 65");
    let queue = eventually("both keys to fail", async || {
        sidecar.status().await.queues.pop().filter(|queue| queue.last_errors.len() == 2)
    })
    .await;
    assert_eq!((queue.retries, queue.delayed, queue.depth), (0, 0, 0));

    let texts = [
        logged.log_with("skipped").await,
        output(sidecar.address(), "status").await,
        output(sidecar.address(), "status --queue q").await,
    ];
    for text in texts {
        assert_mentions(&text, &[r"before\0after", "has a NUL", r"x\nFORGED\u{1b}[31m"]);
        assert!(!text.contains(['\0', '\x1b']) && !text.contains("\nFORGED"), "{text:?}");
    }
}

#[tokio::test]
async fn a_timeout_kills_the_command_and_its_children_and_keeps_its_writes() {
    let (plane, space) = Space::shared().await;
    space.put("a", "first").await;
    let (proxy, sidecar) = proxied(plane).await;
    space.watcher(&sidecar).await;
    proxy.hold("configmaps");
    let folder = Scratch::new();
    folder.write("written", space.put("a", "second").await.to_string());
    let script = format!(
        r#"cd {}; grep -q second && echo "attempt $INFORMERD_ATTEMPT" && exit
        cat written > "$INFORMERD_WROTE"; echo hanging
        (while [ -d $PWD ]; do sleep 0.2; done); true"#,
        folder.path().display()
    );
    let mut run = controller(&sidecar, &format!("-n {} --item-timeout 3s", space.name), &script);
    assert_eq!(run.line().await, "hanging");
    let withheld = async || (sidecar.status().await.queues[0].awaiting_writes == 1).then_some(());
    eventually("the key to be withheld", withheld).await;
    proxy.release("configmaps");
    assert_eq!(run.line().await, "attempt 2");

    // A child that had survived would hold the output open.
    terminate(&run);
    assert_eq!(within("the end of the output", run.lines.next_line()).await.unwrap(), None);
}

#[tokio::test]
async fn a_single_active_command_hands_over_to_one_with_other_flags() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let flags = format!("-n {} --single-active", space.name);
    let mut old = Logged::start(&sidecar, &flags, "echo old $INFORMERD_NAME");
    assert_eq!(old.run.line().await, "old a");
    old.log_with("started leading").await;

    let mut new =
        Logged::start(&sidecar, &format!("{flags} --owns sa"), "echo new $INFORMERD_NAME");
    let joined = async || (sidecar.status().await.queues[0].workers == 2).then_some(());
    eventually("the second worker", joined).await;
    assert_mentions(output(sidecar.address(), "status --queue q").await, &["WORKING", "STANDBY"]);
    assert_eq!(new.log_with("").await, "");

    terminate(&old.run);
    old.log_with("stopped leading").await;
    new.log_with("started leading").await;
    assert_eq!(new.run.line().await, "new a");
}

#[tokio::test]
async fn selectors_and_several_paths_wake_the_command_and_it_is_told_why() {
    let (plane, space) = Space::shared().await;
    let ns = &space.name;
    let mut primary = config_map(ns, "a", "");
    primary["metadata"]["labels"] = json!({"role": "web"});
    primary["data"] = json!({"selector": "role=db", "first": "one", "second": "two"});
    space.api.create(&primary).await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let flags = format!(
        "-n {ns} --owns unicorns.example.com;optional \
         --watches sa;by-selector-in-primary=.data.selector \
         --watches sa;by-selector-in-source=.metadata.annotations.selects \
         --watches sa;by-index=.data.first,.data.second"
    );
    let script = r#"printf '%s%s\n' "$INFORMERD_TRIGGERS" "$INFORMERD_MORE_TRIGGERS""#;
    let mut run = controller(&sidecar, &flags, script);
    assert_mentions(run.line().await, &["START"]);

    for (source, mut metadata) in [
        ("watches[0]", json!({"name": "selected", "labels": {"role": "db"}})),
        ("watches[1]", json!({"name": "selecting", "annotations": {"selects": "role=web"}})),
        ("watches[2]", json!({"name": "one"})),
        ("watches[2]", json!({"name": "two"})),
    ] {
        metadata["namespace"] = json!(ns);
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        space.api.create(&account).await;
        let trigger = json!({
            "cause": "ADDED", "source": source, "resource": "v1/serviceaccounts",
            "namespace": ns, "name": metadata["name"],
        });
        assert_eq!(serde_json::from_str::<Value>(&run.line().await).unwrap(), json!([trigger]));
    }
}
