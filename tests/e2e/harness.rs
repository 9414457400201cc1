//! The harness runs the apiserver that was asked for, and cleans up after itself.

use std::{fs, path::PathBuf, process::Command};

use informerd_tests::{ControlPlane, Scratch, eventually, tool};
use serde_json::Value;

/// The command lines of running processes that mention `marker`.
pub fn processes_with(marker: &str) -> Vec<String> {
    let ps = Command::new(tool("ps")).args(["-A", "-ww", "-o", "args="]).output().expect("run ps");
    let all = String::from_utf8_lossy(&ps.stdout);
    all.lines().filter(|line| line.contains(marker)).map(str::to_owned).collect()
}

#[tokio::test]
async fn the_apiserver_has_the_version_that_was_asked_for() {
    let api = ControlPlane::shared().await.api();
    let version = api.request("GET", "/version", &Value::Null).await;
    let version = version["gitVersion"].as_str().unwrap();
    let asked = std::env::var("KUBERNETES_MINOR").unwrap_or("1".into());
    assert!(version.starts_with(&format!("v{asked}.")), "{version} is not {asked}");
}

#[tokio::test]
async fn nothing_outlives_a_killed_testenv() {
    let temp = Scratch::new();
    // With the slash, so as not to match the guard of `temp` itself.
    let marker = &format!("{}/", temp.path().display());
    let started = temp.path().join("started");
    let script = r#"kubectl get namespace default && touch "$0" && sleep 300; :"#;
    // Not a `Process`, whose own guard could hide a leak.
    let mut testenv = tokio::process::Command::new(env!("CARGO_BIN_EXE_testenv"))
        .args(["--etcd", "old", "--", "sh", "-c", script])
        .arg(&started)
        .env("TMPDIR", marker)
        .stdin(std::process::Stdio::null())
        .stdout(std::process::Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    eventually("the command to start", async || started.exists().then_some(())).await;
    let running = processes_with(marker).join("\n");
    assert!(running.contains("kube-apiserver") && running.contains("bin/etcd"), "{running}");

    testenv.kill().await.unwrap();
    eventually("its children to end", async || processes_with(marker).is_empty().then_some(()))
        .await;
    let left: Vec<PathBuf> = fs::read_dir(marker).unwrap().map(|e| e.unwrap().path()).collect();
    assert_eq!(left, [started]);
}
