//! A pod's READY, STATUS and RESTARTS, which sum up its containers as kubectl's columns do.

use serde_json::Value;

use super::{condition, items, number, text};

pub fn ready(pod: &Value) -> String {
    let is_ready = |status: &&Value| status["ready"] == true;
    let sidecars = items(&pod["spec"]["initContainers"]).iter().filter(|it| is_sidecar(it));
    let total = items(&pod["spec"]["containers"]).len() + sidecars.count();
    format!("{}/{total}", lasting(pod).filter(is_ready).count())
}

pub fn restarts(pod: &Value) -> String {
    let count = |status: &Value| number(&status["restartCount"]);
    let total: i64 = if is_initializing(pod) {
        items(&pod["status"]["initContainerStatuses"]).iter().map(count).sum()
    } else {
        lasting(pod).map(count).sum()
    };
    total.to_string()
}

pub fn status(pod: &Value) -> String {
    let status = &pod["status"];
    let phase = text(&status["phase"]);
    if !pod["metadata"]["deletionTimestamp"].is_null() {
        if status["reason"] == "NodeLost" {
            return "Unknown".into();
        } else if phase != "Succeeded" && phase != "Failed" {
            return "Terminating".into();
        }
    }
    let containers = if is_initializing(pod) { &[] } else { items(&status["containerStatuses"]) };
    let is_serving = |it: &Value| it["ready"] == true && !it["state"]["running"].is_null();
    match containers.iter().find_map(trouble) {
        Some(reason) if reason != "Completed" || !containers.iter().any(is_serving) => {
            return reason;
        }
        Some(_) if condition(pod, "Ready") == "True" => return "Running".into(),
        Some(_) => return "NotReady".into(),
        None => {}
    }
    if let Some((done, blocking)) = blocking_init_container(pod) {
        let reason = trouble(blocking).filter(|reason| reason != "PodInitializing");
        let total = items(&pod["spec"]["initContainers"]).len();
        return format!("Init:{}", reason.unwrap_or_else(|| format!("{done}/{total}")));
    }
    if items(&status["conditions"]).iter().any(|it| it["reason"] == "SchedulingGated") {
        return "SchedulingGated".into();
    }
    status["reason"].as_str().map_or(phase, String::from)
}

/// Why the container with this status is not running, if it says.
fn trouble(status: &Value) -> Option<String> {
    let waiting = &status["state"]["waiting"];
    let ended = &status["state"]["terminated"];
    if let Some(reason) = waiting["reason"].as_str().or(ended["reason"].as_str()) {
        return Some(reason.into());
    }
    match number(&ended["signal"]) {
        _ if ended.is_null() => None,
        0 => Some(format!("ExitCode:{}", number(&ended["exitCode"]))),
        signal => Some(format!("Signal:{signal}")),
    }
}

fn is_initializing(pod: &Value) -> bool {
    blocking_init_container(pod).is_some() && condition(pod, "Initialized") != "True"
}

/// The place and the status of the first init container that holds up the others.
fn blocking_init_container(pod: &Value) -> Option<(usize, &Value)> {
    items(&pod["status"]["initContainerStatuses"]).iter().enumerate().find(|(_, status)| {
        let has_succeeded = status["state"]["terminated"]["exitCode"] == 0;
        let is_started_sidecar = is_of_sidecar(pod, status) && status["started"] == true;
        !has_succeeded && !is_started_sidecar
    })
}

/// The statuses of the containers that run for as long as the pod does.
fn lasting(pod: &Value) -> impl Iterator<Item = &Value> {
    let init = items(&pod["status"]["initContainerStatuses"]).iter();
    init.filter(|status| is_of_sidecar(pod, status))
        .chain(items(&pod["status"]["containerStatuses"]))
}

fn is_of_sidecar(pod: &Value, status: &Value) -> bool {
    let mut containers = items(&pod["spec"]["initContainers"]).iter();
    containers.any(|container| container["name"] == status["name"] && is_sidecar(container))
}

fn is_sidecar(init_container: &Value) -> bool {
    init_container["restartPolicy"] == "Always"
}
