//! The command line.

mod check_config;
mod flags;
mod rbac;
mod serve;

use std::{
    io::{IsTerminal, Write, stderr, stdout},
    process::ExitCode,
};

use clap::{Parser, Subcommand, ValueEnum};
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

/// More threads would cost memory, and a node's core count says nothing of a sidecar's load.
const MAX_WORKERS: usize = 4;

/// Runs Kubernetes reflectors and indexers once, and serves them over gRPC.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to write the log, on standard error. RUST_LOG sets its level
    #[arg(long, global = true, env = "INFORMERD_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Cache a cluster's resources and serve them
    Serve(serve::Args),
    /// Check a config file without a cluster, and print what it means
    CheckConfig(check_config::Args),
    /// Print the least Roles and ClusterRole that a config needs
    Rbac(rbac::Args),
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_log(cli.log_format);
    match run(cli.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            match cli.log_format {
                LogFormat::Text => eprintln!("informerd: {error}"),
                LogFormat::Json => tracing::error!("{error}"),
            }
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    informerd_heap::use_one_heap();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        runtime.worker_threads(std::thread::available_parallelism()?.get().min(MAX_WORKERS));
    }
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Serve(args) => serve::run(args).await,
            Command::CheckConfig(args) => print(&check_config::run(&args)?),
            Command::Rbac(args) => print(&rbac::run(args).await?),
        }
    });
    // Dropping the tasks kills an exec plugin that is running. An index build is not waited for.
    runtime.shutdown_timeout(std::time::Duration::from_millis(500));
    result
}

/// `print!` would panic on a closed pipe.
fn print(text: &str) -> anyhow::Result<()> {
    Ok(stdout().write_all(text.as_bytes())?)
}

fn start_log(format: LogFormat) {
    let filter =
        EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    // The WebSocket library would log whole frames, which are objects.
    let filter = filter.add_directive("tungstenite=off".parse().expect("the directive is valid"));
    let log =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr).with_target(false);
    match format {
        LogFormat::Text => log.with_ansi(stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    std::panic::set_hook(Box::new(|panic| {
        // Only the place: the message of a panic can quote an object.
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        tracing::error!("panic at {place}: this is a bug in informerd");
    }));
}
