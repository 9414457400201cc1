//! This library's driver for the conformance scenario: it turns lines of JSON into calls to
//! the public API, and has no logic of its own. tests/conformance/README.md has the protocol.

mod control;
mod request;

use informerd_client::{
    Batch, Change, Client, Count, DeleteReason, Error, ErrorKind, ExpressionReport, List,
    LiveCount, Object, Page, State, testing,
};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin, stdin};

use crate::request::{index, options, page_options, query, text, texts};

type Input = Lines<BufReader<Stdin>>;

#[tokio::main]
async fn main() -> Result<(), Error> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false).init();
    let client = Client::from_env()?;
    let mut input = BufReader::new(stdin()).lines();
    print(json!({"ready": true}));
    while let Some(command) = read(&mut input).await {
        let op = text(&command["op"]);
        if let Err(error) = execute(&client, op, &command["request"], &mut input).await {
            let (code, reason) = (code(error.kind()), error.reason());
            print(json!({"error": {"code": code, "reason": reason, "message": error.to_string()}}));
        }
    }
    Ok(())
}

async fn execute(
    client: &Client,
    op: &str,
    request: &Value,
    input: &mut Input,
) -> Result<(), Error> {
    match op {
        "get" => {
            let found = client.get(&query(request)?, text(&request["name"])).await?;
            print(match &found.object {
                Some(found_object) => {
                    json!({"object": object(found_object), "state": state(&found.state)})
                }
                None => json!({"absent": true}),
            });
        }
        "list" => print(list(&client.list(&query(request)?).await?)),
        "get_by_index" => {
            let index = index(&request["index"]);
            let values = texts(&request["values"]);
            print(list(&client.get_by_index(&query(request)?, &index, values).await?));
        }
        "page" => print(page(&client.page(&query(request)?, &page_options(request)).await?)),
        "count" => {
            print(count(&client.count(&query(request)?, &index(&request["group_by"])).await?))
        }
        "watch_count" => {
            let live = client.watch_count(query(request)?, &index(&request["group_by"]));
            return tokio::spawn(print_counts(live)).await.expect("the live count does not panic");
        }
        "finalizer" => print(finalizer(request)?),
        "watch" => return watch(client, request).await,
        "inform" => return inform(client, request).await,
        "control" => return control::run(client, request, input).await,
        _ => panic!("unknown op {op:?}"),
    }
    Ok(())
}

fn finalizer(request: &Value) -> Result<Value, Error> {
    let object = testing::item(&request["object"])?.object.expect("the item has its object");
    let finalizer = object.finalizer(text(&request["name"]))?;
    Ok(json!({"finalizer": {
        "terminating": finalizer.is_terminating(),
        "has": finalizer.is_present(),
        "add": finalizer.add_patch(),
        "remove": finalizer.remove_patch(),
    }}))
}

async fn watch(client: &Client, request: &Value) -> Result<(), Error> {
    if request["reconnect"] == true {
        let mut watch = client.reconnecting_watch(query(request)?, options(request));
        loop {
            print_batch(watch.next().await?);
        }
    }
    let mut watch = client.watch(&query(request)?, &options(request)).await?;
    loop {
        print_batch(watch.next().await?);
    }
}

async fn print_counts(mut live: LiveCount) -> Result<(), Error> {
    loop {
        print(count(&live.next().await?));
    }
}

fn print_batch(batch: Batch) {
    for event in batch.events {
        let reason = Some(event.delete_reason).filter(|r| *r != DeleteReason::Unspecified);
        print(json!({
            "event": event.kind.as_str_name(),
            "object": event.object.as_ref().map(object),
            "old_object": event.old_object.as_ref().map(object),
            "delete_reason": reason.map(|reason| reason.as_str_name()),
        }));
    }
    if !batch.resume_token.is_empty() {
        print(json!({"resume_token": batch.resume_token}));
    }
}

async fn inform(client: &Client, request: &Value) -> Result<(), Error> {
    let mut informer = client.informer(query(request)?, options(request));
    if request["callbacks"] == true {
        informer = informer.on_stale(|stale| print(json!({"stale": stale})));
    }
    let synced = informer.synced();
    tokio::spawn(async {
        if synced.await {
            print(json!({"event": "synced"}));
        }
    });
    let handler = |change| async {
        let (event, changed) = match change {
            Change::Added(object) => ("add", object),
            Change::Updated { object, .. } => ("update", object),
            Change::Deleted { object, .. } => ("delete", object),
            _ => return,
        };
        print(json!({"event": event, "object": object(&changed)}));
    };
    Err(informer.run(handler).await)
}

async fn read(input: &mut Input) -> Option<Value> {
    let line = input.next_line().await.expect("read a command")?;
    Some(serde_json::from_str(&line).expect("a command is JSON"))
}

fn print(line: Value) {
    println!("{line}");
}

fn object(object: &Object) -> Value {
    let body = (!object.json().is_empty()).then(|| object.decode::<Value>().expect("a body"));
    json!({
        "namespace": object.namespace(),
        "name": object.name(),
        "uid": object.uid(),
        "resource_version": object.resource_version(),
        "partial": object.is_partial(),
        "body": body,
    })
}

fn state(state: &State) -> Value {
    json!({
        "resource_version": state.resource_version,
        "stale": state.stale,
        "consistent": state.consistent,
        "expressions": state.expressions.as_ref().map(report),
    })
}

fn report(report: &ExpressionReport) -> Value {
    json!({"errors": report.errors, "first_error": report.first_error})
}

fn page(page: &Page) -> Value {
    json!({
        "objects": page.objects.iter().map(object).collect::<Vec<_>>(),
        "state": state(&page.state),
        "total": page.total,
        "next_page_token": page.next_page_token,
    })
}

fn count(count: &Count) -> Value {
    let groups =
        count.groups.iter().map(|group| json!({"value": group.value, "count": group.count}));
    json!({
        "count": {
            "total": count.total,
            "groups": groups.collect::<Vec<_>>(),
            "ungrouped": count.ungrouped,
            "stale": count.stale,
        },
        "state": state(&count.state),
    })
}

fn list(list: &List) -> Value {
    let objects: Vec<_> = list.objects.iter().map(object).collect();
    json!({
        "objects": objects,
        "state": state(&list.state),
        "truncated": list.truncated,
        "list_token": list.resume_token,
    })
}

fn code(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Unreachable | ErrorKind::Unavailable => "UNAVAILABLE",
        ErrorKind::InvalidArgument => "INVALID_ARGUMENT",
        ErrorKind::FailedPrecondition => "FAILED_PRECONDITION",
        ErrorKind::Unauthenticated => "UNAUTHENTICATED",
        ErrorKind::PermissionDenied => "PERMISSION_DENIED",
        ErrorKind::ResourceExhausted => "RESOURCE_EXHAUSTED",
        ErrorKind::Aborted => "ABORTED",
        _ => "UNKNOWN",
    }
}
