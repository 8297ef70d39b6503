//! `evenkeel olm resolve`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use evenkeel_images::{PullSecrets, Reference};
use evenkeel_model::Probe;
use evenkeel_olm_catalog::Catalog;
use evenkeel_olm_resolver::{Choice, Problem, Reason, Source, Want, resolve};
use evenkeel_olm_sources::{Board, PullCatalog, read_folder};
use serde_json::{Value, json};

use crate::output::{Format, plain, print};

#[derive(Args)]
pub struct Resolve {
    /// What to subscribe to, such as kuadrant-operator, rhdh/fast or kueue-operator@1.x
    #[arg(value_name = "PACKAGE[/CHANNEL][@VERSIONS]", required = true)]
    packages: Vec<String>,
    /// A file-based catalog. Give several in order of priority
    #[arg(long = "catalog", value_name = "DIR|IMAGE", required = true)]
    catalogs: Vec<String>,
    /// A bundle that is installed already, to see the next hop of its update
    #[arg(long, value_name = "CSV")]
    installed: Vec<String>,
    /// The logins for the images, as Docker's config.json holds them
    #[arg(long, value_name = "FILE")]
    pull_secret: Option<PathBuf>,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

impl Resolve {
    /// Exits with 1 if there is no answer.
    pub async fn run(self) -> Result<ExitCode> {
        let mut problem = Problem::default();
        for name in &self.catalogs {
            problem.sources.push(Source { name: name.clone(), catalog: self.load(name).await? });
        }
        for name in &self.installed {
            let mut bundles = problem.sources.iter().flat_map(|it| it.catalog.bundles());
            let bundle = bundles
                .find(|it| it.operator.name == *name)
                .with_context(|| format!("--installed: no catalog has {name}"))?;
            problem.installed.push(bundle.operator.clone());
        }
        problem.wants = self.packages.iter().map(|text| want(text, &problem)).collect::<Result<_>>()?;
        // As in a cluster, an installed dependency has a Subscription of its own.
        for operator in &problem.installed {
            if problem.wants.iter().all(|it| it.package != operator.package) {
                problem.wants.push(want(&operator.package, &problem)?);
            }
        }
        let start = Instant::now();
        let answer = resolve(&problem);
        let seconds = start.elapsed().as_secs_f64();
        let (json, lines) = match &answer {
            Ok(choices) => {
                let all: Vec<_> = choices.iter().map(|choice| describe(&problem, choice)).collect();
                let lines = if all.is_empty() {
                    vec!["Nothing to install.".to_owned()]
                } else {
                    all.iter().flat_map(lines).collect()
                };
                (json!({"install": all, "seconds": seconds}), lines)
            }
            Err(conflict) => {
                let facts = conflict.facts.iter().map(|fact| format!("  {fact}"));
                let lines = ["These cannot all hold:".to_owned()]
                    .into_iter()
                    .chain(facts)
                    .chain([conflict.advice.clone()]);
                (
                    json!({"conflict": conflict.facts, "advice": conflict.advice, "seconds": seconds}),
                    lines.collect(),
                )
            }
        };
        print(&match self.output {
            Format::Json => serde_json::to_string_pretty(&json)?,
            Format::Text => lines.iter().map(|it| plain(it)).collect::<Vec<_>>().join("\n"),
        })?;
        Ok(if answer.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn load(&self, name: &str) -> Result<Arc<Catalog>> {
        if Path::new(name).is_dir() {
            return read_folder(Path::new(name))
                .map(Arc::new)
                .map_err(|why| anyhow!("{name}: {}", plain(&why)));
        }
        // An image must name its registry, so that a mistyped folder is not looked for on a public one.
        let image =
            name.parse::<Reference>().ok().filter(|it| name.starts_with(&format!("{}/", it.registry())));
        let image = image
            .with_context(|| format!("{name} is neither a folder nor an image such as REGISTRY/NAME:TAG"))?;
        let read = |path: &PathBuf| -> Result<_> { Ok(PullSecrets::parse(&std::fs::read(path)?)?) };
        let logins =
            self.pull_secret.as_ref().map(read).transpose().context("--pull-secret")?.unwrap_or_default();
        let pull =
            PullCatalog::new(evenkeel_images::Source::new(image, &logins), "", None, "", &Board::default());
        let content = Arc::new(pull).fetch().await.map_err(|why| anyhow!(plain(&why.message)))?;
        Ok(content.snapshot.with_context(|| format!("{name} holds no file-based catalog"))?.catalog)
    }
}

fn want(text: &str, problem: &Problem) -> Result<Want> {
    let (rest, pin) = text.split_once('@').map_or((text, None), |(rest, pin)| (rest, Some(pin)));
    let (package, channel) = rest.split_once('/').unwrap_or((rest, ""));
    ensure!(!package.is_empty(), "{text:?} names no package");
    Ok(Want {
        name: package.to_owned(),
        package: package.to_owned(),
        channel: channel.to_owned(),
        pin: pin.map(str::parse).transpose().map_err(|why: String| anyhow!(why))?,
        installed: problem.installed.iter().position(|it| it.package == package),
        source: problem.sources.iter().position(|it| it.catalog.packages.contains_key(package)).or(Some(0)),
        ..Want::default()
    })
}

fn describe(problem: &Problem, choice: &Choice) -> Value {
    let source = &problem.sources[choice.source];
    let bundle = source.catalog.bundle(&choice.package, &choice.bundle);
    let old = problem.installed.iter().find(|it| it.package == choice.package).map(|it| &it.name);
    let why = match (&choice.reason, old) {
        (Reason::Required { by, requirement }, _) => format!("{by} requires {requirement}"),
        (_, Some(old)) => format!("it is the next hop from {old}"),
        (_, None) => "it is the best that the subscription allows".to_owned(),
    };
    json!({
        "bundle": choice.bundle, "package": choice.package, "channel": choice.channel, "catalog": source.name,
        "image": bundle.map(|it| &it.image), "replaces": old, "why": why, "passedOver": choice.passed_over,
        "deprecation": bundle.and_then(|it| it.deprecation.as_ref()),
    })
}

fn lines(choice: &Value) -> Vec<String> {
    const MOST_NAMED: usize = 3;
    let text = |field: &str| choice[field].as_str().unwrap_or_default();
    let mut lines = vec![
        format!("{} (channel {} of {})", text("bundle"), text("channel"), text("catalog")),
        format!("  because {}", text("why")),
    ];
    let passed: Vec<_> =
        choice["passedOver"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    if !passed.is_empty() {
        let more = if passed.len() > MOST_NAMED {
            format!(" and {} more", passed.len() - MOST_NAMED)
        } else {
            String::new()
        };
        lines.push(format!(
            "  preferred, but in conflict with the rest: {}{more}",
            passed[..passed.len().min(MOST_NAMED)].join(", ")
        ));
    }
    lines.extend(choice["deprecation"].as_str().map(|note| format!("  deprecated: {note}")));
    lines
}
