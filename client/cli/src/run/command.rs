//! Runs the command for one item, and reads its outcome.
//!
//! The key travels in the environment and never through a shell. The command has a process group
//! of its own: Ctrl-C does not cut it short, and a cancelled item kills every process that the
//! command started.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, anyhow, bail};
use informerd_client::{Item, Object, Outcome, Trigger};
use rustix::{
    fs::{Access, access},
    process::{Pid, Signal, kill_process_group},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{io::AsyncWriteExt, process::Command};

use super::stderr::Tail;
use crate::flags::duration;

/// `EX_DATAERR` of sysexits.h: the input is wrong, so trying again will not help.
const TERMINAL: i32 = 65;

const WROTE: &str = "INFORMERD_WROTE";
const DELETED: &str = "INFORMERD_DELETED";
const REQUEUE_AFTER: &str = "INFORMERD_REQUEUE_AFTER";

pub struct Program {
    path: PathBuf,
    arguments: Vec<OsString>,
    queue: String,
}

impl Program {
    /// Looks the program up now, so that a typo is one error and not a retry of every key.
    pub fn find(mut command: Vec<OsString>, queue: String) -> Result<Self> {
        let name = command.remove(0);
        let candidates = match name.as_encoded_bytes().contains(&b'/') {
            true => vec![PathBuf::from(&name)],
            false => env::split_paths(&env::var_os("PATH").unwrap_or_default())
                .map(|folder| folder.join(&name))
                .collect(),
        };
        let runnable = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
        let path = candidates.into_iter().find(runnable);
        let path = path.with_context(|| format!("{name:?} is not an executable program"))?;
        Ok(Self { path, arguments: command, queue })
    }

    pub async fn reconcile(&self, item: Item) -> Result<Outcome> {
        if item.namespace.contains('\0') || item.name.contains('\0') {
            let why = "skipped: the key has a NUL, which an environment variable can't hold";
            return Ok(Outcome::Terminal(why.into()));
        }
        let reports = tempfile::tempdir().context("cannot make a temporary folder")?;
        let file = |variable: &str| reports.path().join(variable);
        let mut child = Command::new(&self.path)
            .args(&self.arguments)
            .env("INFORMERD_QUEUE", &self.queue)
            .env("INFORMERD_NAMESPACE", &item.namespace)
            .env("INFORMERD_NAME", &item.name)
            .env("INFORMERD_ATTEMPT", item.attempt.to_string())
            .env("INFORMERD_ABSENT", item.object.as_ref().err().map_or("", |a| a.as_str_name()))
            .env("INFORMERD_TRIGGERS", triggers_json(&item.triggers))
            .env("INFORMERD_MORE_TRIGGERS", if item.more_triggers { "true" } else { "" })
            .envs([WROTE, DELETED, REQUEUE_AFTER].map(|variable| (variable, file(variable))))
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(|error| {
                // The file was there at the start, so it is likelier its interpreter that is missing.
                let is_missing = error.kind() == std::io::ErrorKind::NotFound;
                let hint = if is_missing {
                    "; check its `#!` line, also for a carriage return"
                } else {
                    ""
                };
                anyhow!("cannot start {}: {error}{hint}", self.path.display())
            })?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let mut running = Running { leader, item: &item, reports: reports.path() };

        let stderr = child.stderr.take().context("the command has no standard error")?;
        let stdin = child.stdin.take();
        let feed = async {
            if let (Some(mut stdin), Ok(json)) = (stdin, item.object.as_ref().map(Object::json)) {
                // The command need not read its input, so a failed write is no error.
                _ = stdin.write_all(format!("{json}\n").as_bytes()).await;
            }
            std::future::pending().await
        };
        let tail = tokio::select! {
            tail = Tail::follow(&mut child, stderr) => tail?,
            tail = feed => tail,
        };
        let status = child.wait().await?;
        running.leader = None;

        let noted = running.note_writes();
        let failure = match tail.text().as_str() {
            "" => status.to_string(),
            last_lines => format!("{status}: {last_lines}"),
        };
        match status.code() {
            Some(0) => noted?,
            Some(TERMINAL) => return Ok(Outcome::Terminal(failure)),
            _ => bail!(failure),
        }
        match read(&file(REQUEUE_AFTER))?.trim() {
            "" => Ok(Outcome::Done),
            text => duration(text)
                .map(Outcome::RequeueAfter)
                .map_err(|e| anyhow!("{REQUEUE_AFTER}: {e}")),
        }
    }
}

/// A command that has started. If its item is cancelled, dropping this kills its process group, and
/// notes the writes that it had reported by then.
struct Running<'a> {
    /// `None` once the command has exited.
    leader: Option<Pid>,
    item: &'a Item,
    reports: &'a Path,
}

impl Running<'_> {
    fn note_writes(&self) -> Result<()> {
        let wrote = each_object(&self.reports.join(WROTE), |object| self.item.wrote(&object));
        let deleted = each_object(&self.reports.join(DELETED), |object| self.item.deleted(&object));
        wrote.context(WROTE).and(deleted.context(DELETED))
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Some(leader) = self.leader {
            _ = kill_process_group(leader, Signal::KILL);
            // The last report may be cut short, and the item has failed anyway.
            _ = self.note_writes();
        }
    }
}

fn triggers_json(triggers: &[Trigger]) -> String {
    let documents = triggers.iter().map(|trigger| {
        json!({
            "cause": trigger.cause,
            "source": trigger.source,
            "resource": trigger.resource,
            "namespace": trigger.namespace,
            "name": trigger.name,
        })
    });
    documents.collect::<Value>().to_string()
}

fn read(file: &Path) -> Result<String> {
    Ok(if file.exists() { fs::read_to_string(file)? } else { String::new() })
}

/// Calls `note` for each object in `file`, which holds what `kubectl -o json` prints: objects, or
/// lists of them, one after another.
fn each_object(
    file: &Path,
    note: impl Fn(&RawValue) -> Result<(), informerd_client::Error>,
) -> Result<()> {
    #[derive(Deserialize)]
    struct List<'a> {
        kind: String,
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }

    let text = read(file)?;
    for document in serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>() {
        let document = document.context("expected objects as JSON")?;
        match serde_json::from_str(document.get()) {
            Ok(List { kind, items }) if kind == "List" => items.into_iter().try_for_each(&note)?,
            _ => note(document)?,
        }
    }
    Ok(())
}
