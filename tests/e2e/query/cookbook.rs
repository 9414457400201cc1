//! Runs every command of docs/cookbook.md, and compares what it prints with what the page shows.
//!
//! In a `console` block a command begins with `$ ` and goes on over lines that end in a
//! backslash or are inside single quotes. In its output, `...` stands for any text, and spacing
//! does not count. A watch runs on in the background while the later commands do.

use std::{fs, process::Command};

use informerd_tests::{
    ControlPlane, Process, Scratch, Sidecar, eventually, repo_root, tool_path, within,
};

#[derive(Default)]
struct Example {
    command: String,
    output: String,
}

fn examples(page: &str) -> Vec<Example> {
    let mut examples = Vec::new();
    for block in page.split("```console\n").skip(1) {
        let mut lines = block.lines().take_while(|line| *line != "```");
        while let Some(line) = lines.next() {
            if let Some(first) = line.strip_prefix("$ ") {
                let mut command = first.to_owned();
                while command.ends_with('\\') || command.matches('\'').count() % 2 == 1 {
                    command = format!("{command}\n{}", lines.next().expect("a command's end"));
                }
                examples.push(Example { command, ..Default::default() });
            } else {
                examples.last_mut().expect("a command before its output").output += line;
            }
        }
    }
    examples
}

fn shows(expected: &str, printed: &str) -> bool {
    let [expected, printed] = [expected, printed].map(|t| String::from_iter(t.split_whitespace()));
    let mut pieces = Vec::from_iter(expected.split("...")).into_iter();
    let Some(rest) = printed.strip_prefix(pieces.next().unwrap()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[test]
fn output_that_differs_from_the_page_is_noticed() {
    assert!(shows("{ a: ..., ... c }", "{a: 1,\nb, c}"));
    for printed in ["{a: 1, b}", "{b, a: 1, c}", "{a: 1, c} d"] {
        assert!(!shows("{ a: ..., ... c }", printed));
    }
    assert!(!shows("", "error"));
}

#[tokio::test]
async fn every_command_prints_what_the_cookbook_shows() {
    let kubeconfig = ControlPlane::shared().await.kubeconfig();
    let (sidecar, home) = (Sidecar::start(&kubeconfig, &[]).await, Scratch::new());
    let examples = examples(&fs::read_to_string(repo_root().join("docs/cookbook.md")).unwrap());
    assert!(examples.len() > 10);

    let mut watches = Vec::new();
    for (n, example) in examples.iter().enumerate() {
        let Example { command, output } = example;
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(command.replace("127.0.0.1:7411", sidecar.address())).env_clear();
        shell.env("PATH", tool_path()).env("KUBECONFIG", &kubeconfig).env("HOME", home.path());
        let log = home.path().join(n.to_string());
        let mut process = Process::spawn_logged(&mut shell, &log);
        let printed = move || fs::read_to_string(&log).unwrap();
        let watch_starts = [("Cache/Watch", "SYNCED"), ("Query/WatchCount", "complete")];
        if let Some((_, start)) = watch_starts.iter().find(|(rpc, _)| command.contains(rpc)) {
            eventually(command, async || {
                assert_eq!(process.exited(), None, "{command}\n{}", printed());
                printed().contains(start).then_some(())
            })
            .await;
            watches.push((example, process, printed));
        } else {
            let status = within(command, process.wait()).await;
            assert!(shows(output, &printed()), "{command}\n{}", printed());
            assert_eq!(status.success(), !output.starts_with("ERROR"), "{command}");
        }
    }
    for (Example { command, output }, _process, printed) in watches {
        eventually(command, async || shows(output, &printed()).then_some(())).await;
    }
}
