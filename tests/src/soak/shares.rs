//! Checks, from a shared service's metrics, that no caller is charged for what it does not have.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, sleep},
};

use super::{
    callers::{Accounts, Caller},
    clients::{WATCHERS, WORKERS},
    controller::{CONCURRENCY, KEYS},
    roaming::{HTTP_TIMEOUTS, ROAMERS},
    subject::Subject,
    writer::MOST_OBJECTS,
};
use crate::{PATIENCE, within};

/// How many indexes of a cache the checks at rest use.
const INDEXES: usize = 4;
/// The most memory that is counted for a key, or for an object in an index.
const MOST_BYTES: usize = 256;

/// The accounts of one shared service.
pub(super) struct Shares {
    pub(super) admin: SocketAddr,
    pub(super) accounts: Accounts,
}

/// One series of a metric that is by caller and share.
#[derive(Debug, PartialEq)]
struct Sample {
    /// It is `None` for `system:anonymous`.
    caller: Option<Caller>,
    share: String,
    value: usize,
}

impl Shares {
    /// Checks that only the roamers have been refused, and that no caller holds more than its
    /// clients can have open between two faults.
    pub(super) async fn check_at_rest(&self) -> Result<()> {
        for refusals in self.samples("informerd_caller_refusals_total").await? {
            let is_expected = refusals.value == 0 || refusals.caller == Some(Caller::Roamer);
            ensure!(is_expected, "a caller within its share was refused: {refusals:?}");
        }
        self.wait_for_usage(most_at_rest).await
    }

    /// Checks that every caller comes to hold nothing. The clients have stopped.
    pub(super) async fn check_released(&self) -> Result<()> {
        self.wait_for_usage(|_, _| 0).await
    }

    /// informerd learns of a call's end later than its client does, so this waits.
    async fn wait_for_usage(&self, most: fn(Caller, &str) -> usize) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let verdict = check_usage(&self.samples("informerd_caller_usage").await?, most);
            if verdict.is_ok() || Instant::now() > deadline {
                return verdict;
            }
            sleep(Duration::from_millis(250)).await;
        }
    }

    async fn samples(&self, metric: &str) -> Result<Vec<Sample>> {
        let mut stream = TcpStream::connect(self.admin).await?;
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
        let mut page = String::new();
        within("the metrics", stream.read_to_string(&mut page)).await?;
        parse_samples(&page, metric, |username| self.accounts.named(username))
    }
}

/// The most of a share that a caller's clients can have in use at one service.
fn most_at_rest(caller: Caller, share: &str) -> usize {
    let subjects = Subject::ALL.len();
    match (caller, share) {
        (Caller::Inspector, "maxIndexes") => INDEXES,
        (Caller::Reader, "maxStreams") => subjects * 2,
        (Caller::Watcher, "maxStreams") => subjects * WATCHERS,
        (Caller::Reflector, "maxStreams") => subjects * (HTTP_TIMEOUTS.len() - 1),
        (Caller::Roamer, "maxStreams") => subjects * (ROAMERS + 1),
        (Caller::Worker, "maxStreams") => subjects * WORKERS,
        (Caller::Worker, "maxQueues") => subjects,
        (Caller::Worker, "maxKeys") => subjects * MOST_OBJECTS,
        // The witnesses, the controller's worker, and a read for each of its items.
        (Caller::Operator, "maxStreams") => subjects + 1 + CONCURRENCY as usize,
        (Caller::Operator, "maxQueues") => 1,
        // A key that a child names counts twice.
        (Caller::Operator, "maxKeys") => 2 * KEYS.len(),
        (_, "memory") => {
            let pairs = most_at_rest(caller, "maxIndexes") * subjects * MOST_OBJECTS;
            (pairs + most_at_rest(caller, "maxKeys")) * MOST_BYTES
        }
        _ => 0,
    }
}

fn check_usage(usage: &[Sample], most: fn(Caller, &str) -> usize) -> Result<()> {
    for held in usage {
        let most = held.caller.map_or(0, |caller| most(caller, &held.share));
        ensure!(held.value <= most, "a permit has leaked: {held:?}, with at most {most} in use");
    }
    Ok(())
}

/// Fails if the metric is missing, so that a check can't pass by finding nothing.
fn parse_samples(
    page: &str,
    metric: &str,
    caller_named: impl Fn(&str) -> Option<Caller>,
) -> Result<Vec<Sample>> {
    let parse = |series: &str| {
        let rest = series.strip_prefix("{caller=\"")?;
        let (username, rest) = rest.split_once("\",limit=\"")?;
        let (share, value) = rest.split_once("\"} ")?;
        let value = value.parse::<f64>().ok()? as usize;
        Some(Sample { caller: caller_named(username), share: share.into(), value })
    };
    let lines = page.lines().filter_map(|line| line.strip_prefix(metric));
    let samples = lines.map(|line| parse(line).with_context(|| format!("can't read {line:?}")));
    let samples: Vec<_> = samples.collect::<Result<_>>()?;
    ensure!(samples.iter().any(|sample| sample.caller.is_some()), "no caller has {metric}");
    Ok(samples)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(username: &str, share: &str, value: usize) -> Result<()> {
        let page = format!(
            "# TYPE usage gauge\nusage{{caller=\"worker\",limit=\"maxCaches\"}} 0.0\n\
             usage{{caller=\"{username}\",limit=\"{share}\"}} {value}.0\n"
        );
        let usage = parse_samples(&page, "usage", |it| (it == "worker").then_some(Caller::Worker));
        check_usage(&usage.unwrap(), most_at_rest)
    }

    #[test]
    fn one_permit_more_than_a_callers_clients_can_hold_is_a_leak() {
        assert!(verdict("worker", "maxStreams", 6).is_ok());
        assert!(verdict("worker", "maxStreams", 7).is_err());
        assert!(verdict("worker", "maxSnapshots", 1).is_err());
        assert!(verdict("system:anonymous", "maxStreams", 1).is_err());
    }

    #[test]
    fn a_page_without_the_metric_proves_nothing() {
        assert!(parse_samples("other 1\n", "usage", |_| Some(Caller::Worker)).is_err());
    }
}
