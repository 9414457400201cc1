//! informerctl: informerd from a shell. Results go to standard output and all else to standard
//! error. This file maps commands to their modules.

mod apiserver;
mod args;
mod check;
mod context;
mod count;
mod exact;
mod exit;
mod flags;
mod output;
mod print;
mod read;
mod run;
mod selection;
mod status;
mod target;
mod tree;
mod warn;
mod watch;

use std::{io, process::ExitCode, thread};

use anyhow::{Result, anyhow};
use informerd_client::Client;
use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    args::{Args, Command},
    context::Cluster,
};

/// Printing recurses as deep as an object nests, and the apiserver accepts 10,000 levels. Stack
/// pages that are never touched cost no memory.
const STACK_BYTES: usize = 256 << 20;

fn main() -> ExitCode {
    let args = Args::of_process();
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(false);
    // The client library logs changes of leadership at INFO.
    let mut ours = Targets::new()
        .with_target("informer", Level::WARN)
        .with_target("informerd_client", Level::INFO);
    if !args.command.goes_on() {
        // It also logs an expression's first failure, which such a command reports with a count.
        ours = ours.with_target("informerd_client::confirm", LevelFilter::OFF);
    }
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
    if let Command::Completion { shell } = args.command {
        return output::print(&Args::completion(shell));
    }
    let cluster = Cluster { client: Client::new(args.connection.config())?, own: args.context };
    if matches!(args.command, Command::Check(_)) {
        // It reads the context's cluster too, and warns by itself.
        return dispatch(args.command, &cluster).await;
    }
    if cluster.own.is_named() {
        cluster.require_same(args.command.goes_on()).await?;
        return dispatch(args.command, &cluster).await;
    }
    tokio::join!(cluster.compare_with_server(), dispatch(args.command, &cluster)).1
}

async fn dispatch(command: Command, cluster: &Cluster) -> Result<()> {
    let client = &cluster.client;
    match command {
        Command::Get(get) if get.goes_on() => watch::objects(cluster, &get).await,
        Command::Get(get) => read::get(cluster, &get.read, &get.names, &get.order).await,
        Command::List { read, order } => read::get(cluster, &read, &[], &order).await,
        Command::Index { read, index, values, limit } => {
            read::index(cluster, &read, &index, &values, limit).await
        }
        Command::Watch { read, options } => watch::events(cluster, &read, options.into()).await,
        Command::Count(count) => count.execute(cluster).await,
        Command::Tree(tree) => tree.execute(cluster).await,
        Command::Status { output, queue: Some(name) } => {
            output::print(&status::queue::render(&client.status().await?.queues, &name, output)?)
        }
        Command::Status { output, queue: None } => {
            output::print(&status::render(&client.status().await?, output)?)
        }
        Command::Check(check) => check.execute(cluster).await,
        Command::Run(run) => run.execute(client).await,
        Command::Enqueue { queue, name, namespace } => {
            Ok(client.enqueue(&queue, &namespace.unwrap_or_default(), &name).await?)
        }
        Command::Completion { .. } => Ok(()),
    }
}
