//! `evenkeel release status`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use evenkeel_client::{Freshness, Reader};
use evenkeel_model::{Object, Scope, Source};
use evenkeel_version_api::{ClusterVersion, HistoryEntry, NAME, Progress};

use crate::output::{plain, print};
use crate::systems::ClusterFlags;

const BAR_WIDTH: usize = 20;
const AFTER_A_FAILURE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Status {
    /// Print each change. Exits with 0 once the release is complete, or 1 if its target is refused
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Status {
    pub async fn run(self) -> Result<ExitCode> {
        let reader = Reader::connect(&self.cluster.connection()).await?;
        let (source, scope) = (Source::of::<ClusterVersion>(), Scope::object("", NAME));
        let mut shown = String::new();
        loop {
            let (listing, version) = match reader.list(&source, &scope, Freshness::Live).await {
                // The API server restarts in the course of an update.
                Err(refusal)
                    if !shown.is_empty() && (refusal.leaves_outcome_unknown() || refusal.code == 429) =>
                {
                    tokio::time::sleep(AFTER_A_FAILURE).await;
                    continue;
                }
                listed => listed.context("cannot read ClusterVersion version")?,
            };
            let cluster = listing
                .objects
                .first()
                .and_then(|it| it.downcast())
                .context("the cluster has no ClusterVersion version")?;
            let text = describe(cluster);
            if text != shown {
                print(&format!("{}{text}", if shown.is_empty() { "" } else { "\n" }))?;
                shown = text;
            }
            if let Some(code) = if self.watch { verdict(cluster) } else { Some(ExitCode::SUCCESS) } {
                return Ok(code);
            }
            let change = async { reader.watch(&source, &scope, &version).await?.next().await };
            if !matches!(change.await, Ok(Some(_))) {
                tokio::time::sleep(AFTER_A_FAILURE).await;
            }
        }
    }
}

fn verdict(cluster: &Object<ClusterVersion>) -> Option<ExitCode> {
    let status = &cluster.status;
    match status.conditions.get("ReleaseAccepted").map(|it| it.status.as_str()) {
        _ if status.observed_generation < cluster.meta.generation => None,
        _ if status.conditions.is_true("Invalid") => Some(ExitCode::FAILURE),
        Some("False") => Some(ExitCode::FAILURE),
        Some("Unknown") => None,
        _ => status.history.first().is_some_and(HistoryEntry::is_completed).then_some(ExitCode::SUCCESS),
    }
}

fn describe(cluster: &ClusterVersion) -> String {
    let conditions = &cluster.status.conditions;
    let mut lines =
        vec![conditions.get("Progressing").map_or("Nothing is reported yet", |it| &it.message).to_owned()];
    let progress = Progress::of(&cluster.status);
    for Progress { levels, holdups, .. } in progress.iter() {
        for level in levels {
            let filled =
                level.done.saturating_mul(BAR_WIDTH).checked_div(level.total).unwrap_or(0).min(BAR_WIDTH);
            lines.push(format!(
                "  level {:<4} [{:.<BAR_WIDTH$}] {} of {}",
                level.level,
                "#".repeat(filled),
                level.done,
                level.total
            ));
            let own = holdups.iter().filter(|holdup| holdup.level == level.level);
            lines.extend(own.map(|it| format!("    {} {} (since {})", it.object, it.message, it.since)));
        }
    }
    for (kind, fine) in
        [("Invalid", "False"), ("ReleaseAccepted", "True"), ("Failing", "False"), ("Upgradeable", "True")]
    {
        let is_told = kind == "Upgradeable" && conditions.is_true("Progressing");
        let notable = conditions.get(kind).filter(|it| it.status != fine && !is_told);
        lines.extend(notable.map(|it| format!("{kind}={} ({}): {}", it.status, it.reason, it.message)));
    }
    lines.iter().map(|line| plain(line)).collect::<Vec<_>>().join("\n")
}
