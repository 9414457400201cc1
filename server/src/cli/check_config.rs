//! `informerd check-config`: says what a config file means, or why it is refused.

use std::{fmt::Write, path::PathBuf};

use crate::config::Config;

#[derive(clap::Args)]
pub struct Args {
    /// The file. Its variables come from the environment
    file: PathBuf,
}

/// A line for each cache, and one for the limits.
pub fn run(args: &Args) -> anyhow::Result<String> {
    let Config { caches, limits, callers, warnings } = Config::load(&args.file)?;
    for warning in warnings {
        eprintln!("informerd: warning: {warning}");
    }
    let mut report = String::new();
    for cache in &caches {
        write!(report, "{}: {}", cache.resource, cache.scope)?;
        for (name, by) in &cache.indexes {
            write!(report, "; index {name} on {by}")?;
        }
        writeln!(report, "{}", if cache.optional { "; optional" } else { "" })?;
    }
    if caches.is_empty() {
        writeln!(report, "no caches: serve it with --cache or --on-demand")?;
    }
    writeln!(report, "limits: {limits}")?;
    if limits.per_caller != Default::default() {
        writeln!(report, "per caller: {}", limits.per_caller)?;
    }
    for (username, shares) in &callers {
        writeln!(report, "caller {username:?}: {shares}")?;
    }
    Ok(report)
}
