//! Shows commands and runs them, in a shell that knows the demo's cluster and no other.

use std::{
    env, fs,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::Command,
};

use informerd_tests::{Process, Scratch, binary, eventually, repo_root, unique, within};
use rustix::process::Signal;

pub struct Terminal {
    dir: Scratch,
    /// Exported to every command.
    variables: [(&'static str, String); 2],
    /// Put before `PATH`.
    programs: String,
}

impl Terminal {
    pub fn new(kubeconfig: &Path, address: &str) -> Self {
        let built = binary("informerctl").parent().unwrap().display().to_string();
        Self {
            dir: Scratch::new(),
            variables: [
                ("KUBECONFIG", kubeconfig.display().to_string()),
                ("INFORMERD_ADDRESS", address.to_owned()),
            ],
            programs: format!("{built}:{}", repo_root().join(".tools/bin").display()),
        }
    }

    /// Shell lines that give another terminal the same environment.
    pub fn exports(&self) -> String {
        let lines = self.variables.iter().map(|(name, value)| format!("export {name}='{value}'\n"));
        format!("{}export PATH='{}':\"$PATH\"", lines.collect::<String>(), self.programs)
    }

    /// Runs a command that must succeed.
    pub async fn run(&self, line: &str) {
        show_command(line);
        let mut job = self.spawn(line);
        let status = within(line, job.process.wait()).await;
        print!("{}", job.output());
        assert!(status.success(), "the command failed ({status})");
    }

    /// Starts a command in the background, until the job is dropped.
    pub fn start(&self, line: &str) -> Job {
        show_command(&format!("{line} &"));
        self.spawn(&format!("exec {line}"))
    }

    fn spawn(&self, line: &str) -> Job {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", line]).current_dir(repo_root()).env_clear().envs(self.variables.clone());
        shell.env("PATH", format!("{}:{}", self.programs, env::var("PATH").unwrap_or_default()));
        // kubectl keeps a cache under the one, and `informerctl run` its reports under the other.
        shell.env("HOME", self.dir.path()).env("TMPDIR", self.dir.path());
        let log = self.dir.path().join(unique("output"));
        Job { process: Process::spawn_logged(&mut shell, &log), log, shown: 0 }
    }
}

pub struct Job {
    process: Process,
    log: PathBuf,
    shown: usize,
}

impl Job {
    /// Waits until the output that has not been shown satisfies `enough`, and shows it.
    pub async fn show_until(&mut self, enough: impl Fn(&str) -> bool) {
        let output = eventually("the command's output", async || {
            assert_eq!(self.process.exited(), None, "the command ended: {}", self.output());
            Some(self.output()).filter(|output| enough(&output[self.shown..]))
        })
        .await;
        print!("{}", &output[self.shown..]);
        self.shown = output.len();
    }

    /// Lets it finish what it has started, which could otherwise write after the clean-up.
    pub async fn stop(mut self) {
        self.process.signal(Signal::TERM);
        within("the command to exit", self.process.wait()).await;
    }

    fn output(&self) -> String {
        fs::read_to_string(&self.log).expect("read the command's output")
    }
}

pub fn heading(text: &str) {
    println!("\n{}", styled("1;36", &format!("== {text}")));
}

pub fn note(text: &str) {
    println!("{}", styled("2", text));
}

fn show_command(line: &str) {
    println!("{}", styled("1", &format!("$ {line}")));
}

fn styled(code: &str, text: &str) -> String {
    if io::stdout().is_terminal() && env::var_os("NO_COLOR").is_none() {
        format!("\x1b[{code}m{text}\x1b[0m")
    } else {
        text.to_owned()
    }
}
