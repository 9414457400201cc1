//! The controller loop: outcomes, cancellation and stopping.

use std::{future::pending, time::Duration};

use informerd_client::{Absence, Controller, Error, ErrorKind, Item, Outcome, Source};
use informerd_tests::{Sidecar, eventually, within};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use super::client;
use crate::fixture::{Space, assert_mentions, proxied, version};

/// A running controller whose handlers do what the test tells them.
struct Puppet {
    items: mpsc::UnboundedReceiver<(Item, oneshot::Sender<Outcome>)>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), Error>>,
}

impl Puppet {
    fn start(sidecar: &Sidecar, space: &Space) -> Self {
        let controller = Controller::new("q", Source::new("configmaps").namespace(&space.name));
        let ((sender, items), (stop, stopped)) = (mpsc::unbounded_channel(), oneshot::channel());
        let client = client(sidecar.address());
        let reconcile = move |item| {
            let (answer, outcome) = oneshot::channel();
            _ = sender.send((item, answer));
            async { Ok(outcome.await.expect("no answer")) }
        };
        let task = tokio::spawn(async move { controller.run(&client, stopped, reconcile).await });
        Self { items, stop, task }
    }

    /// Dropping the sender makes the handler panic.
    async fn next(&mut self) -> (Item, oneshot::Sender<Outcome>) {
        within("an item", self.items.recv()).await.unwrap()
    }
}

#[tokio::test]
async fn a_panic_is_a_retry_and_each_outcome_reaches_the_queue() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let mut puppet = Puppet::start(&sidecar, &space);

    assert_eq!(puppet.next().await.0.attempt, 1);
    let (item, answer) = puppet.next().await;
    assert_eq!((item.name.as_str(), item.attempt), ("a", 2));
    assert_mentions(&sidecar.status().await.queues[0].last_errors[0].error, &["no answer"]);
    answer.send(Outcome::RequeueAfter(Duration::from_millis(10))).unwrap();
    let (item, answer) = puppet.next().await;
    assert_eq!(item.attempt, 1);
    answer.send(Outcome::Terminal("hopeless".into())).unwrap();
    let queue = eventually("the terminal error", async || {
        let queue = sidecar.status().await.queues.remove(0);
        queue.last_errors.iter().any(|last| last.error == "hopeless").then_some(queue)
    })
    .await;
    assert_eq!((queue.retries, queue.delayed, queue.depth, queue.in_flight), (1, 0, 0, 0));

    space.delete("a").await;
    assert_eq!(puppet.next().await.0.object, Err(Absence::NotFound));
}

#[tokio::test]
async fn a_noted_write_holds_the_key_back_even_if_the_handler_then_fails() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let (proxy, sidecar) = proxied(plane).await;
    let mut puppet = Puppet::start(&sidecar, &space);
    let (item, answer) = puppet.next().await;

    proxy.hold("configmaps");
    let written = space.put("a", "2").await;
    assert_eq!(item.wrote(&"no object").unwrap_err().kind(), ErrorKind::Decode);
    item.wrote(&written).unwrap();
    drop(answer);
    let withheld = async || (sidecar.status().await.queues[0].awaiting_writes == 1).then_some(());
    eventually("the key to be withheld", withheld).await;
    proxy.release("configmaps");
    assert_eq!(puppet.next().await.0.object.unwrap().resource_version(), version(&written));
}

#[tokio::test]
async fn a_lost_sidecar_cancels_handlers_and_a_stop_lets_them_finish() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let mut sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let mut puppet = Puppet::start(&sidecar, &space);
    let (_, mut answer) = puppet.next().await;
    sidecar.kill();
    within("the handler to be cancelled", answer.closed()).await;

    sidecar.restart().await;
    let (_, answer) = puppet.next().await;
    puppet.stop.send(()).unwrap();
    space.put("b", "1").await;
    answer.send(Outcome::Terminal("last word".into())).unwrap();
    within("the loop to return", puppet.task).await.unwrap().unwrap();
    assert!(puppet.items.recv().await.is_none(), "an item started after the stop");
    assert_eq!(sidecar.status().await.queues[0].last_errors[0].error, "last word");
}

#[tokio::test]
async fn a_refused_definition_ends_the_loop() {
    let (plane, _) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let controller = Controller::new("q", Source::new("configmaps").label_selector("a in ("));
    let client = client(sidecar.address());
    let run = controller.run(&client, pending::<()>(), |_| async { Ok(Outcome::Done) });
    assert_eq!(within("the refusal", run).await.unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[tokio::test]
async fn dropping_a_controller_ends_its_lead() {
    let (plane, space) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let (sender, mut changes) = mpsc::unbounded_channel();
    let controller = Controller::new("q", Source::new("configmaps").namespace(&space.name))
        .single_active(true)
        .on_leading(move |leading| sender.send(leading).unwrap());
    let client = client(sidecar.address());
    tokio::select! {
        result = controller.run(&client, pending::<()>(), |_| async { Ok(Outcome::Done) }) => {
            panic!("the loop returned {result:?}");
        }
        leading = within("the lead", changes.recv()) => assert_eq!(leading, Some(true)),
    }
    assert_eq!(changes.try_recv(), Ok(false));
}
