//! `make soak`: the history checker, for as long as asked.

use std::time::Duration;

use clap::Parser;
use informerd_tests::{
    Etcd,
    soak::{self, Fault, Mode, Plan, Schedule},
};

/// Run random writers, watchers, workers and faults, and check all that they see
#[derive(Parser)]
struct Args {
    /// How long to start new rounds [default: 20, or 0 with --count]
    #[arg(long)]
    minutes: Option<u32>,
    /// Start new rounds until there have been this many faults
    #[arg(long)]
    count: Option<usize>,
    /// How both informerds run
    #[arg(long, default_value = "sidecar")]
    mode: Mode,
    /// How often local faults come
    #[arg(long, default_value = "sparse")]
    schedule: Schedule,
    /// Fixes every random choice, though not the timing [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// With the old one, caches sync by paged lists
    #[arg(long, default_value = "current")]
    etcd: Etcd,
    /// Only these kinds of fault, with at least one upstream and one local kind [default: all]
    #[arg(long, value_delimiter = ',')]
    faults: Vec<Fault>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Args { minutes, count, mode, schedule, seed, etcd, faults } = Args::parse();
    let minutes = minutes.unwrap_or(if count.is_some() { 0 } else { 20 });
    let plan = Plan {
        seed: seed.unwrap_or_else(|| rand::random::<u32>().into()),
        duration: Duration::from_mins(minutes.into()),
        faults: if faults.is_empty() { mode.faults() } else { faults },
        count: count.unwrap_or_default(),
        etcd,
        mode,
        schedule,
    };
    let report = soak::run(&plan).await?;
    println!("{report}");
    println!("{}", report.memory()?);
    Ok(())
}
