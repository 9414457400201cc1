//! `make demo`, away from a terminal.

use std::{fs, process::Stdio};

use informerd_tests::{Scratch, free_address, within};
use tokio::process::Command;

use crate::{fixture::assert_mentions, harness::processes_with};

#[tokio::test]
async fn the_demo_gives_its_tour_then_exits_and_leaves_nothing() {
    let (temp, address) = (Scratch::new(), free_address().to_string());
    let marker = format!("{}/", temp.path().display());
    let demo = Command::new(env!("CARGO_BIN_EXE_demo"))
        .args(["--listen", &address])
        .env("TMPDIR", &marker)
        // Nothing would work if it looked at the user's own cluster.
        .env("KUBECONFIG", "/nonexistent")
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let output = within("the demo", demo).await.unwrap();
    assert!(output.status.success(), "{output:?}");
    let tour = String::from_utf8(output.stdout).unwrap();
    // Of the seven pods, three run nginx.
    let words = Vec::from_iter(tour.split_whitespace()).join(" ");
    assert_mentions(words, &["VALUE COUNT node-a 1 node-b 1 node-c 1 =="]);
    assert_mentions(
        tour,
        &[r#""invoices""#, "web-7d9c6b5f48-t5hn9", "MODIFIED", "MAX UNAVAILABLE"],
    );

    for marker in [&marker, &address, "informerctl run budgets"] {
        assert_eq!(processes_with(marker), [""; 0]);
    }
    assert_eq!(fs::read_dir(temp.path()).unwrap().count(), 0);
}
