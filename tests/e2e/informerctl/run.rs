//! run and enqueue: a shell script as a controller.

use informerd_tests::{Scratch, Sidecar, config_map, eventually, within};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Running, assert_fails, command, output};
use crate::fixture::{Space, assert_mentions, proxied};

fn controller(sidecar: &Sidecar, flags: &str, script: &str) -> Running {
    Running::start(command(sidecar.address(), &format!("run q cm {flags} -- sh -c")).arg(script))
}

fn terminate(running: &Running) {
    let pid = Pid::from_raw(running.child.id().unwrap().cast_signed()).unwrap();
    kill_process(pid, Signal::TERM).unwrap();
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
