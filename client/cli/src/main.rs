//! informerctl: informerd from a shell. Results go to standard output and all else to standard
//! error. This file maps commands to their modules.

mod args;
mod check;
mod context;
mod exact;
mod exit;
mod flags;
mod output;
mod read;
mod run;
mod status;

use std::{io, process::ExitCode, thread};

use anyhow::{Result, anyhow};
use clap::Parser;
use informerd_client::Client;
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::args::{Args, Command};

/// Printing recurses as deep as an object nests, and the apiserver accepts 10,000 levels. Stack
/// pages that are never touched cost no memory.
const STACK_BYTES: usize = 256 << 20;

fn main() -> ExitCode {
    let args = Args::parse();
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(false);
    // The client library logs changes of leadership at INFO.
    let ours = Targets::new()
        .with_target("informer", Level::WARN)
        .with_target("informerd_client", Level::INFO);
    let log = log.without_time().with_target(false).log_internal_errors(false);
    tracing_subscriber::registry().with(log).with(ours).init();

    let work = || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(execute(args))
    };
    let result = match thread::Builder::new().stack_size(STACK_BYTES).spawn(work) {
        Ok(thread) => thread.join().unwrap_or_else(|_| Err(anyhow!("informerctl panicked"))),
        Err(error) => Err(error.into()),
    };
    result.map_or_else(|error| exit::report(&error), |()| ExitCode::SUCCESS)
}

async fn execute(args: Args) -> Result<()> {
    let client = Client::new(args.connection.config())?;
    if matches!(args.command, Command::Check(_)) {
        // It has flags of its own for the context, and warns by itself.
        return dispatch(args.command, client).await;
    }
    let warning = context::compare_with_server(&client);
    tokio::join!(warning, dispatch(args.command, client.clone())).1
}

async fn dispatch(command: Command, client: Client) -> Result<()> {
    match command {
        Command::Get { read, name: Some(name) } => read::get(&client, &read, &name).await,
        Command::Get { read, name: None } => read::list(&client, &read, 0, None).await,
        Command::List { read, limit } => read::list(&client, &read, limit, None).await,
        Command::Index { read, index, values, limit } => {
            read::list(&client, &read, limit, Some((&index, &values))).await
        }
        Command::Watch { read, options } => read::watch(&client, &read, options.into()).await,
        Command::Status { output, queue: Some(name) } => {
            output::print(&status::queue::render(&client.status().await?.queues, &name, output)?)
        }
        Command::Status { output, queue: None } => {
            output::print(&status::render(&client.status().await?, output)?)
        }
        Command::Check(check) => check.execute(&client).await,
        Command::Run(run) => run.execute(&client).await,
        Command::Enqueue { queue, name, namespace } => {
            Ok(client.enqueue(&queue, &namespace.unwrap_or_default(), &name).await?)
        }
    }
}
