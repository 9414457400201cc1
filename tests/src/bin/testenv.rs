//! Runs a command beside a throwaway control plane, for the tests in other languages.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::process::ExitStatusExt,
    process::{Command, ExitCode},
};

use clap::Parser;
use informerd_tests::{ControlPlane, Etcd, Process, binary, tool_path};
use tokio::signal::unix::{SignalKind, signal};

/// Starts a control plane, runs COMMAND, stops it all, and exits as COMMAND did.
///
/// COMMAND gets an admin's KUBECONFIG, INFORMERD_BIN, INFORMERCTL_BIN and the pinned tools on
/// its PATH; and TESTENV_ETCD (a URL) and TESTENV_APISERVER_PID, with which the benchmark loads
/// etcd and measures the apiserver.
#[derive(Parser)]
struct Arguments {
    #[arg(long, value_enum, default_value = "current")]
    etcd: Etcd,
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<ExitCode> {
    let arguments = Arguments::parse();
    let plane = ControlPlane::start(arguments.etcd).await;
    let mut command = Command::new(&arguments.command[0]);
    command
        .args(&arguments.command[1..])
        .env("KUBECONFIG", plane.kubeconfig())
        .env("KUBECACHEDIR", plane.dir().join("kubectl"))
        .env("INFORMERD_BIN", binary("informerd"))
        .env("INFORMERCTL_BIN", binary("informerctl"))
        .env("TESTENV_ETCD", format!("http://{}", plane.etcd_address()))
        .env("TESTENV_APISERVER_PID", plane.apiserver_id().to_string())
        .env("PATH", tool_path());

    let status = if io::stdin().is_terminal() {
        // Only the terminal's own process group may read from the terminal, so the command stays in
        // this group. Ctrl-C then reaches both processes, and this one leaves the reaction to the
        // command.
        let _survive = signal(SignalKind::interrupt())?;
        command.status()?
    } else {
        Process::spawn(&mut command).wait().await
    };
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}
