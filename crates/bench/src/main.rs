//! Runs the same work under upstream's kube-controller-manager and under Evenkeel, and prints the ratios.

mod apps;
mod bench;
mod churn;
mod large;
mod mirror;
mod operators;
mod release;
mod soak;
mod table;
mod usage;
mod waits;

use std::cell::LazyCell;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use evenkeel_harness::{Manager, Value, with_patience};

use crate::bench::{Bench, PATIENCE};
use crate::large::LargeCluster;

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    /// Create 100 Deployments of 10 pods with their Services, then change every image
    Churn,
    /// Start the manager on a settled cluster of 10,000 pods
    ColdStart,
    /// Time five small things on a quiet cluster
    Waits,
    /// Time `evenkeel why` among 10,000 pods
    Why,
    /// Install, hold and update a release of 829 manifests
    Release,
    /// Install operators, copy one to 505 namespaces, and resolve in large catalogs
    Operators,
    /// Follow Evenkeel's memory through steady churn
    Soak,
}

#[derive(Clone, Copy, ValueEnum)]
enum Only {
    Upstream,
    Evenkeel,
}

/// Runs the same work under upstream's kube-controller-manager and under Evenkeel, and prints the ratios
#[derive(Parser)]
struct Arguments {
    #[arg(default_values = ["churn", "cold-start", "waits", "why"])]
    workloads: Vec<Workload>,
    /// The program to measure [default: build it in release mode]
    #[arg(long, value_name = "PATH")]
    evenkeel: Option<PathBuf>,
    /// Repeat each workload and print medians
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Multiply the numbers of objects, nodes and samples
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// How long `soak` lasts
    #[arg(long, default_value_t = 20)]
    minutes: u32,
    /// Measure one manager alone
    #[arg(long)]
    only: Option<Only>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    ensure!(arguments.scale > 0.0 && arguments.scale <= 100.0, "--scale must be above 0 and at most 100");
    let evenkeel = arguments.evenkeel.map_or_else(build_release, Ok)?;
    ensure!(evenkeel.is_file(), "{} is not a file", evenkeel.display());
    let managers = match arguments.only {
        Some(Only::Upstream) => vec![Manager::Upstream],
        Some(Only::Evenkeel) => vec![Manager::Evenkeel],
        None => vec![Manager::Upstream, Manager::Evenkeel],
    };
    let bench = Bench { evenkeel, managers, runs: arguments.runs.into(), scale: arguments.scale };
    let cores = std::thread::available_parallelism()?;
    println!(
        "{cores} cores, scale {}, medians of {} run(s). Upstream is unthrottled.",
        bench.scale, bench.runs
    );

    let new_large = || LazyCell::new(|| LargeCluster::build(&bench));
    let mut large = new_large();
    for workload in arguments.workloads {
        if !matches!(workload, Workload::ColdStart | Workload::Why) {
            // Its servers would take CPU from the next measurement.
            large = new_large();
        }
        let table = with_patience(PATIENCE, || match workload {
            Workload::Churn => bench.compare("Churn", |manager| churn::run(&bench, manager)),
            Workload::ColdStart => bench.compare("Cold start", |manager| large.cold_start(&bench, manager)),
            Workload::Waits => bench.compare("Waits", |manager| waits::run(&bench, manager)),
            Workload::Why => large.why(&bench),
            Workload::Operators => operators::run(&bench),
            Workload::Release => release::run(&bench),
            Workload::Soak => soak::run(&bench, arguments.minutes),
        });
        println!("\n{table}");
    }
    Ok(())
}

fn build_release() -> Result<PathBuf> {
    let output = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["build", "--release", "--package=evenkeel", "--message-format=json-render-diagnostics"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo; pass the program with --evenkeel")?;
    ensure!(output.status.success(), "the release build failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let mut programs =
        messages.flatten().filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    programs.next().context("cargo built no program")
}
