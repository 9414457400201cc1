//! The `control` op: each handler prints its item, and waits for the line that answers it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use informerd_client::{Client, Error, Item, Outcome, Trigger};
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, oneshot},
    task::block_in_place,
};

use crate::{
    Input, object, print, read,
    request::{controller, items, seconds, text},
};

pub async fn run(client: &Client, join: &Value, input: &mut Input) -> Result<(), Error> {
    let waiting = Arc::new(Mutex::new(HashMap::<String, oneshot::Sender<Value>>::new()));
    let stop = Notify::new();
    let commands = async {
        while let Some(command) = read(input).await {
            if command["op"] == "stop" {
                stop.notify_one();
                print(json!({"stopping": true}));
            } else if let Some(handler) = waiting.lock().unwrap().remove(text(&command["name"])) {
                _ = handler.send(command);
            }
        }
    };
    let stubborn = join["stubborn"] == true;
    let handlers = waiting.clone();
    let handler = move |item: Item| {
        let (answer, answered) = oneshot::channel();
        handlers.lock().unwrap().insert(item.name.clone(), answer);
        reconcile(item, answered, stubborn)
    };
    let mut controller = controller(join)?;
    if join["callbacks"] == true {
        controller = controller.on_leading(|leading| print(json!({"leading": leading})));
    }
    tokio::select! {
        result = controller.run(client, stop.notified(), handler) => result?,
        () = commands => return Ok(()),
    }
    print(json!({"stopped": true}));
    Ok(())
}

async fn reconcile(
    item: Item,
    answered: oneshot::Receiver<Value>,
    stubborn: bool,
) -> Result<Outcome, Box<dyn std::error::Error + Send + Sync>> {
    let mut unanswered = Unanswered(Some(&item.name));
    print(json!({"item": {
        "namespace": item.namespace,
        "name": item.name,
        "attempt": item.attempt,
        "object": item.object.as_ref().ok().map(object),
        "absent": item.object.as_ref().err().map(|why| why.as_str_name()),
        "triggers": item.triggers.iter().map(trigger).collect::<Vec<_>>(),
        "more_triggers": item.more_triggers,
    }}));
    // A task can't be aborted while it blocks its thread.
    let answer =
        if stubborn { block_in_place(|| answered.blocking_recv())? } else { answered.await? };
    unanswered.0 = None;
    items(&answer["wrote"]).try_for_each(|body| item.wrote(body))?;
    items(&answer["deleted"]).try_for_each(|body| item.deleted(body))?;
    match answer["error"].as_str() {
        Some(error) if answer["terminal"] == true => Ok(Outcome::Terminal(error.into())),
        Some(error) => Err(error.into()),
        None => Ok(seconds(&answer["requeue_after"]).map_or(Outcome::Done, Outcome::RequeueAfter)),
    }
}

fn trigger(trigger: &Trigger) -> Value {
    json!({
        "cause": trigger.cause,
        "source": trigger.source,
        "resource": trigger.resource,
        "namespace": trigger.namespace,
        "name": trigger.name,
    })
}

/// In Rust a handler learns that it was cancelled by being dropped.
struct Unanswered<'a>(Option<&'a str>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(name) = self.0 {
            print(json!({"cancelled": name}));
        }
    }
}
