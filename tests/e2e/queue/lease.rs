//! Leader election: between sidecars, and with client-go.

use std::process::{Command, Stdio};

use informerd_proto::v1::Lease;
use informerd_tests::{Action, Process, Scratch, tool};
use rustix::process::Signal;

use super::*;

impl World {
    fn elected(&self) -> Join {
        let lease = Lease { namespace: self.ns.clone(), name: "lock".into() };
        Join { lease: Some(lease), ..self.definition() }
    }

    async fn lease(&self) -> Option<Value> {
        let path = Api::collection_path("coordination.k8s.io/v1/Lease", &self.ns) + "/lock";
        let (code, body) = self.api.try_request("GET", &path, &Value::Null).await.unwrap();
        (code == 200).then(|| serde_json::from_str::<Value>(&body).unwrap()["spec"].take())
    }

    async fn holder(&self) -> String {
        self.lease().await.unwrap_or_default()["holderIdentity"].as_str().unwrap_or("").into()
    }

    /// Waits for a renewal, and returns who made it.
    async fn renewed(&self) -> String {
        let before = self.lease().await;
        eventually("a renewal", async || (self.lease().await != before).then_some(())).await;
        self.holder().await
    }

    /// A second sidecar with a worker that stands by.
    async fn standby(&self) -> (Sidecar, Worker) {
        let sidecar = Sidecar::start(&ControlPlane::shared().await.kubeconfig(), &[]).await;
        let worker = Worker::join(sidecar.queue(), self.elected()).await.unwrap();
        let status = status_is(&sidecar, |queue| queue.synced).await;
        assert!(status.standby && status.in_flight == 0, "{status:?}");
        (sidecar, worker)
    }
}

#[tokio::test]
async fn of_two_sidecars_one_works_and_on_sigterm_hands_over_once_its_items_are_done() {
    let mut world = World::new().await;
    world.put("a", "1").await;
    let mut leader = world.join(Join { concurrency: 5, ..world.elected() }).await;
    let item = leader.expect("a").await;
    let holder = world.holder().await;
    let (second, mut standby) = world.standby().await;
    assert_status(&enqueue(&second, &world.ns, "a").await.unwrap_err(), Code::Unavailable, "lock");

    world.sidecar.process().signal(Signal::TERM);
    eventually("the drain to begin", async || {
        world
            .enqueue("a")
            .await
            .is_err_and(|status| status.code() == Code::Unavailable)
            .then_some(())
    })
    .await;
    world.put("b", "1").await;
    assert_eq!(world.renewed().await, holder);
    leader.succeed(&item);
    assert_status(&leader.end().await, Code::Unavailable, "shutting down");
    assert!(within("the exit", world.sidecar.process().wait()).await.success());
    assert_ne!(world.holder().await, holder, "the Lease was given up, not left to expire");

    standby.reconcile(&["a", "b"]).await;
    assert_eq!(world.lease().await.unwrap()["leaseTransitions"], 1);
}

#[tokio::test]
async fn on_sigterm_a_lease_whose_items_stay_unfinished_is_left_to_expire() {
    let mut world = World::new().await;
    world.put("a", "1").await;
    let mut worker = world.join(world.elected()).await;
    worker.expect("a").await;
    let holder = world.holder().await;
    assert!(world.sidecar.terminate().await.success());
    assert_status(&worker.end().await, Code::Unavailable, "shutting down");
    assert_eq!(world.holder().await, holder);
}

#[tokio::test]
async fn a_leader_that_cannot_renew_aborts_its_workers_while_the_lease_is_still_its_own() {
    let world = World::new().await;
    world.put("a", "1").await;
    let mut leader = world.join(world.elected()).await;
    leader.expect("a").await;
    let holder = world.holder().await;
    let (_second, mut standby) = world.standby().await;

    world.proxy.intercept(|_| Action::Fail(500));
    assert_status(&leader.end().await, Code::Aborted, "lock");
    assert_eq!(world.holder().await, holder);
    standby.expect("a").await;
}

#[tokio::test]
async fn a_leader_that_was_paused_past_its_term_warns_that_it_lost_the_lease() {
    let mut world = World::new().await;
    world.put("a", "1").await;
    let mut leader = world.join(world.elected()).await;
    leader.reconcile(&["a"]).await;

    world.sidecar.process().signal(Signal::STOP);
    tokio::time::sleep(Duration::from_secs(11)).await;
    world.sidecar.process().signal(Signal::CONT);
    let is_warning = |line: &str| line.contains("WARN") && line.contains("lost the Lease");
    eventually("the warning", async || world.sidecar.log().lines().any(is_warning).then_some(()))
        .await;
    assert!(!world.sidecar.log().contains("gave up"));
}

#[tokio::test]
async fn queues_share_a_lease_which_is_held_only_while_one_of_them_has_workers() {
    let world = World::new().await;
    world.put("a", "1").await;
    let named = Join { worker_id: "first".into(), ..world.elected() };
    let mut first = world.join(named.clone()).await;
    let mut second = world.join(Join { queue: "second".into(), ..world.elected() }).await;
    first.reconcile(&["a"]).await;
    second.reconcile(&["a"]).await;
    first.leave().await;
    assert_ne!(world.renewed().await, "");
    second.leave().await;
    eventually("the release", async || world.holder().await.is_empty().then_some(())).await;

    // Nobody else has led, and the process is the same, so nothing is replayed.
    let mut first = world.join(named).await;
    assert!(first.message().await.leading);
    world.put("b", "1").await;
    first.reconcile(&["b"]).await;
    first.leave().await;

    world.join(world.elected()).await.reconcile(&["a", "b"]).await;
}

#[tokio::test]
async fn one_process_works_across_sidecars_and_hands_over_to_another_definition() {
    let world = World::new().await;
    world.put("a", "1").await;
    let single = |id: &str| Join { worker_id: id.into(), single_active: true, ..world.elected() };
    let mut old = world.join(single("old")).await;
    assert!(old.message().await.leading);
    let item = old.expect("a").await;

    let second = Sidecar::start(&ControlPlane::shared().await.kubeconfig(), &[]).await;
    let changed = Join { owns: vec![world.source("serviceaccounts")], ..single("new") };
    let mut new = Worker::join(second.queue(), changed).await.unwrap();
    let status = status_is(&second, |queue| queue.synced).await;
    assert!(status.standby && status.in_flight == 0, "{status:?}");

    old.succeed(&item);
    old.leave().await;
    assert!(new.message().await.leading);
    new.expect("a").await;
}

#[tokio::test]
async fn a_process_that_lost_the_lease_and_takes_it_again_gets_every_key() {
    let world = World::new().await;
    world.put("a", "1").await;
    let join = Join { worker_id: "same".into(), ..world.elected() };
    let mut worker = world.join(join.clone()).await;
    worker.reconcile(&["a"]).await;
    world.proxy.intercept(|_| Action::Fail(500));
    assert_status(&worker.end().await, Code::Aborted, "lock");
    world.proxy.heal();
    assert_eq!(triggers(&world.join(join).await.expect("a").await), ["START"]);
}

#[tokio::test]
async fn the_lease_passes_to_client_go_and_back_and_then_every_key_comes_again() {
    let world = World::new().await;
    world.put("a", "1").await;
    let mut worker = world.join(world.elected()).await;
    worker.reconcile(&["a"]).await;
    let holder = world.holder().await;

    let scratch = Scratch::new();
    let output = scratch.path().join("output");
    let mut command = Command::new(tool("elector"));
    command.arg(ControlPlane::shared().await.kubeconfig()).args([&world.ns, "lock"]);
    command
        .stdin(Stdio::piped())
        .stdout(std::fs::File::create(&output).unwrap())
        .stderr(Stdio::null());
    let mut client_go = Process::spawn(&mut command);
    let sees = async |leader: &str| {
        let seen =
            || std::fs::read_to_string(&output).unwrap().contains(&format!("leader {leader}\n"));
        eventually("client-go to see a leader", async || seen().then_some(())).await;
    };
    sees(&holder).await;
    assert_eq!(world.renewed().await, holder);

    worker.leave().await;
    sees("client-go").await;
    let mut worker = world.join(world.elected()).await;
    assert_eq!(world.renewed().await, "client-go");
    assert!(world.status_is(|_| true).await.standby);

    drop(client_go.child().stdin.take());
    worker.expect("a").await;
    assert_eq!(world.holder().await, holder);
    assert_eq!(world.lease().await.unwrap()["leaseTransitions"], 2);
}

#[tokio::test]
async fn a_lease_that_can_never_be_taken_fails_the_join() {
    let world = World::new().await;
    let lease = Some(Lease { namespace: "no-such-namespace".into(), name: "lock".into() });
    let status = Worker::join(world.sidecar.queue(), Join { lease, ..world.definition() }).await;
    assert_status(&status.err().unwrap(), Code::FailedPrecondition, "no-such-namespace");

    let user = world.api.user().await;
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]);
    world.api.grant(&user, &world.ns, &rules).await;
    let plane = ControlPlane::shared().await;
    let kubeconfig = plane.kubeconfig_for(&plane.url(), json!({"token": user.token}));
    let sidecar = Sidecar::start(&kubeconfig, &[]).await;
    let status = Worker::join(sidecar.queue(), world.elected()).await;
    assert_status(&status.err().unwrap(), Code::PermissionDenied, "leases");
}

#[tokio::test]
async fn a_clean_close_gives_the_lease_up_and_a_broken_stream_with_an_item_does_not() {
    let world = World::new().await;
    world.put("a", "1").await;
    let mut worker = world.join(world.elected()).await;
    worker.expect("a").await;
    worker.leave().await;
    eventually("the release", async || world.holder().await.is_empty().then_some(())).await;

    let relay = Relay::start(world.sidecar.address().parse().unwrap()).await;
    let mut worker = Worker::join(through(&relay), world.elected()).await.unwrap();
    worker.expect("a").await;
    relay.cut();
    let left = || world.sidecar.log().contains("leaving the Lease to expire");
    eventually("the campaign to end", async || left().then_some(())).await;
    assert_ne!(world.holder().await, "");
}
