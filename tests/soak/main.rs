//! `make soak`: the history checker, for as long as asked.

use std::time::Duration;

use clap::{Parser, ValueEnum};
use informerd_tests::{
    Etcd,
    soak::{self, Fault, Plan},
};

/// Run random writers, watchers, workers and faults, and check all that they see
#[derive(Parser)]
struct Args {
    /// How long to start new rounds
    #[arg(long, default_value_t = 20)]
    minutes: u32,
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
    let Args { minutes, seed, etcd, faults } = Args::parse();
    let plan = Plan {
        seed: seed.unwrap_or_else(|| rand::random::<u32>().into()),
        duration: Duration::from_mins(minutes.into()),
        faults: if faults.is_empty() { Fault::value_variants().into() } else { faults },
        etcd,
    };
    let report = soak::run(&plan).await?;
    println!("{report}");
    println!("{}", report.memory()?);
    Ok(())
}
