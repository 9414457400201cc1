//! informerctl, run as a user's shell would run it.

mod check;
mod context;
mod kubectl;
mod query;
mod read;
mod run;
mod status;
mod tree;
mod wide;

use std::process::Stdio;

use informerd_tests::{Scratch, binary, free_address, within};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use crate::fixture::assert_mentions;

/// informerctl with the words of `line`, cut off from the user's own cluster and settings.
fn command(address: &str, line: &str) -> Command {
    let mut command = Command::new(binary("informerctl"));
    command.env_clear().env("PATH", informerd_tests::tool_path()).env("HOME", "/nonexistent");
    command.env("INFORMERD_ADDRESS", address).args(line.split_whitespace());
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

#[derive(Debug)]
struct Finished {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

async fn finish(command: &mut Command) -> Finished {
    let output = within("informerctl", command.output()).await.expect("run `make build`");
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    Finished { code: output.status.code(), stdout, stderr }
}

/// The output of a command that must succeed with nothing on standard error.
async fn output(address: &str, line: &str) -> String {
    let done = finish(&mut command(address, line)).await;
    assert!(done.code == Some(0) && done.stderr.is_empty(), "{line}: {done:?}");
    done.stdout
}

async fn assert_fails(address: &str, line: &str, code: i32, words: &[&str]) {
    let done = finish(&mut command(address, line)).await;
    assert!(done.code == Some(code) && done.stdout.is_empty(), "{line}: {done:?}");
    assert_mentions(done.stderr, words);
}

/// A command that goes on, and its output.
struct Running {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        Self::with_stderr(command, Stdio::null())
    }

    fn with_stderr(command: &mut Command, stderr: Stdio) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    async fn line(&mut self) -> String {
        within("a line", self.lines.next_line()).await.unwrap().expect("the output ended")
    }
}

#[tokio::test]
async fn a_one_shot_command_says_that_no_sidecar_answers() {
    let address = free_address().to_string();
    for line in
        ["get pods a", "list pods", "index pods owner a", "status", "check po", "enqueue q a"]
    {
        let line = format!("{line} --wait 0");
        assert_fails(&address, &line, 3, &["no answer", &address, "informerd serve"]).await;
    }
}

#[tokio::test]
async fn bad_connection_flags_are_named() {
    let folder = Scratch::new();
    let (address, file) = (free_address().to_string(), folder.write("file", "text"));
    let file = file.display();
    assert_fails(&address, "status --address nowhere", 2, &["nowhere", "host:port"]).await;
    assert_fails(&address, &format!("status --token-file {file}"), 2, &["plaintext"]).await;
    assert_fails(&address, &format!("status --ca-file {file}"), 2, &["no PEM certificate"]).await;
    assert_fails(&address, "status --tls-server-name a", 2, &["needs a CA file"]).await;
    assert_fails(&address, "status --wait soon", 2, &["not a duration"]).await;
}

#[tokio::test]
async fn arguments_that_make_no_sense_are_refused_before_any_call() {
    let address = free_address().to_string();
    for (line, cause) in [
        ("get po -o table", "custom-columns="),
        ("get po -o jsonpath", "needs a value"),
        ("get po -o jsonpath={.a[}", "character 5"),
        ("get po -o jsonpath-file=/nonexistent", "/nonexistent"),
        ("get po -o custom-columns=NAME", "HEADER:PATH"),
        ("get po -o json --show-labels", "--show-labels"),
        ("get po/a b", "KIND/NAME"),
        ("get po a b --sort-by .a", "for lists"),
        ("get po -w --limit 1", "--limit"),
        ("get po,svc -w", "one resource"),
        ("count po,svc", "one resource"),
        ("count all", "one resource"),
        ("tree po", "KIND/NAME"),
    ] {
        assert_fails(&address, line, 2, &[cause]).await;
    }
}

#[tokio::test]
async fn bash_completes_commands_flags_and_formats() {
    let script = output("unused", "completion bash").await;
    for (words, expected) in [("cou", "count"), ("get --sort", "--sort-by"), ("get -o wi", "wide")]
    {
        let ask = r#"COMP_WORDS=(informerctl $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _informerctl informerctl "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        let folder = Scratch::new();
        let file = folder.write("complete", format!("{script}\n{ask}"));
        let done = finish(Command::new("bash").arg(file).arg(words)).await;
        assert_eq!(done.stdout.trim(), expected, "{done:?}");
    }
}
