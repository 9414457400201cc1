//! A start that can't work says, in one line, what to do.

use std::net::TcpListener;

use informerd_tests::{ControlPlane, Process, Scratch, Sidecar, eventually, free_address, within};
use tonic::Code;

use crate::fixture::{assert_mentions, assert_refused, get};

/// The one line with which `informerd serve` fails.
async fn failure(flags: &[&str]) -> String {
    let dir = Scratch::new();
    let log = dir.path().join("log");
    let mut process = Process::spawn_logged(Sidecar::command().arg("serve").args(flags), &log);
    let status = within("informerd to exit", process.wait()).await;
    let output = std::fs::read_to_string(log).unwrap();
    assert_eq!((status.code(), output.lines().count()), (Some(1), 1), "{output}");
    output
}

#[tokio::test]
async fn with_no_kubeconfig_it_says_where_one_can_come_from() {
    let line = failure(&["--listen", "127.0.0.1:0"]).await;
    assert_mentions(line, &["--kubeconfig", "KUBECONFIG"]);
}

#[tokio::test]
async fn a_missing_kubeconfig_or_context_is_named() {
    let line = failure(&["--listen", "127.0.0.1:0", "--kubeconfig", "/nonexistent/config"]).await;
    assert_mentions(line, &["/nonexistent/config"]);

    let kubeconfig = ControlPlane::shared().await.kubeconfig();
    let kubeconfig = kubeconfig.to_str().unwrap();
    let flags = ["--listen", "127.0.0.1:0", "--kubeconfig", kubeconfig, "--context", "nonesuch"];
    assert_mentions(failure(&flags).await, &["nonesuch", "--context"]);
}

#[tokio::test]
async fn a_taken_port_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let kubeconfig = ControlPlane::shared().await.kubeconfig();
    let line = failure(&["--listen", &address, "--kubeconfig", kubeconfig.to_str().unwrap()]).await;
    assert_mentions(line, &[&address, "--listen"]);
}

#[tokio::test]
async fn an_unreachable_cluster_is_named_once_in_the_log_and_to_each_caller() {
    let nowhere = free_address().to_string();
    let kubeconfig = ControlPlane::shared().await.kubeconfig_via(&format!("https://{nowhere}"));
    for flags in [&[][..], &["--cache", "nodes", "--cache", "pods"]] {
        let sidecar = Sidecar::start(&kubeconfig, flags).await;
        eventually("a warning", async || sidecar.log().contains(&nowhere).then_some(())).await;
        assert_refused(sidecar.get(get("nodes", "", "a")).await, Code::Unavailable, &[&nowhere]);

        let log = sidecar.log();
        let warnings: Vec<_> = log.lines().filter(|line| line.contains("WARN")).collect();
        assert_eq!(warnings.len(), 1);
        assert_mentions(warnings[0], &[&nowhere, "--kubeconfig"]);
    }
}
