//! The command line. Where kubectl has a flag for something, it is spelled as in kubectl.

mod verb;

use std::{env, path::PathBuf, time::Duration};

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use informerd_client::Config;

use crate::{
    check::Check,
    context::OwnContext,
    count::Count,
    flags::{Format, Get, Order, Read, WatchFlags, duration},
    run::Run,
    tree::Tree,
};

const EXIT_CODES: &str = "\
Exit codes: 0 success; 1 not found, or check found a difference; 2 bad arguments;
3 informerd does not answer or is not ready; 4 any other failure.";

/// Read from informerd, check it, or run a command as a controller
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub context: OwnContext,
}

impl Args {
    /// Parses the process's arguments, or exits.
    pub fn of_process() -> Self {
        Self::parse_from(verb::to_front(&Self::command(), env::args_os().collect()))
    }

    /// The script that makes `shell` complete commands and flags.
    pub fn completion(shell: Shell) -> String {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Self::command(), "informerctl", &mut script);
        String::from_utf8_lossy(&script).into_owned()
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// host:port or unix:///path [default: $INFORMERD_ADDRESS, else 127.0.0.1:7411]
    #[arg(long, global = true)]
    address: Option<String>,
    /// Use TLS, and trust these PEM certificates [default: $INFORMERD_CA_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Expect this name in informerd's certificate, as through a port-forward [default: $INFORMERD_TLS_SERVER_NAME, else the address's host]
    #[arg(long, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Send this bearer token [default: $INFORMERD_TOKEN_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How long to wait for informerd to come up; watch and run wait for ever
    #[arg(long, global = true, value_name = "DURATION", default_value = "1s")]
    #[arg(value_parser = duration)]
    wait: Duration,
}

impl Connection {
    pub fn config(self) -> Config {
        let mut config = Config::from_env();
        config.address = self.address.unwrap_or(config.address);
        config.ca_file = self.ca_file.or(config.ca_file);
        let server_name = self.tls_server_name.or(env::var("INFORMERD_TLS_SERVER_NAME").ok());
        config.tls_server_name = server_name.filter(|name| !name.is_empty());
        config.token_file = self.token_file.or(config.token_file);
        config.wait = self.wait;
        config
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Print objects by name, or every matching one, as kubectl get does
    Get(Get),
    /// Print every matching object
    List {
        #[command(flatten)]
        read: Read,
        #[command(flatten)]
        order: Order,
    },
    /// Print the objects that have one of some values in an index
    Index {
        #[command(flatten)]
        read: Read,
        /// namespace, owner, label:KEY, a name from the config, cel(EXPRESSION), or paths such as .spec.nodeName, joined by commas
        index: String,
        /// The values to look up
        #[arg(required = true)]
        values: Vec<String>,
        /// At most this many objects
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        limit: u32,
    },
    /// Print every matching object, then every change, across restarts of informerd
    Watch {
        #[command(flatten)]
        read: Read,
        #[command(flatten)]
        options: WatchFlags,
    },
    /// Count the matching objects, in all or by a value
    Count(Count),
    /// Print what an object owns, and what those objects own
    Tree(Tree),
    /// Print what is cached and queued, and what is wrong
    Status {
        /// The output format [default: a table]
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
        /// Print this queue in detail: its definition, sources, workers, keys and likely mistakes
        #[arg(long, value_name = "NAME")]
        queue: Option<String>,
    },
    /// Compare the cache with a fresh list from the apiserver
    Check(Check),
    /// Run a command for each item of a work queue
    Run(Run),
    /// Add a key to a work queue
    Enqueue {
        /// The queue's name
        queue: String,
        /// The primary's name
        name: String,
        /// The primary's namespace; leave it out for a cluster-scoped one
        #[arg(short, long)]
        namespace: Option<String>,
    },
    /// Print a script that completes commands and flags in a shell
    Completion { shell: Shell },
}

impl Command {
    /// Whether it runs until it is stopped, and so waits out an outage.
    pub fn goes_on(&self) -> bool {
        match self {
            Self::Watch { .. } | Self::Run(_) => true,
            Self::Get(get) => get.goes_on(),
            Self::Count(count) => count.watch,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_flags_clash() {
        super::Args::command().debug_assert();
    }
}
