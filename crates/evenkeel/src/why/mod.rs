//! `evenkeel why`.

mod report;
mod text;

use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::Args;
use evenkeel_client::Reader;
use evenkeel_engine::Explainer;
use evenkeel_model::Key;

use crate::output::{Format, plain, print};
use crate::systems::{ClusterFlags, SystemFlags};

#[derive(Args)]
pub struct Why {
    /// As kubectl takes it: deploy/web, or deploy web. Without one, lists all that is stuck
    #[arg(value_name = "KIND/NAME", num_args = 0..=2)]
    object: Vec<String>,
    /// Defaults to the kubeconfig's namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// List all that is stuck in the whole cluster
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "object"])]
    all_namespaces: bool,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    systems: SystemFlags,
}

impl Why {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let object = match &self.object[..] {
            [] => None,
            [kind, name] if !kind.contains('/') => Some((kind.as_str(), name.as_str())),
            [both] => Some(both.split_once('/').context("name the object as KIND/NAME, such as deploy/web")?),
            _ => bail!("name one object at a time"),
        };
        let reader = Reader::connect(&self.cluster.connection()).await?;
        let namespace =
            self.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(reader.default_namespace());
        let namespace = if self.all_namespaces { String::new() } else { namespace.to_owned() };
        let explainer = Explainer::connect(reader, self.systems.explainers()?).await?;
        let (json, text) = match object {
            Some((kind, name)) => {
                let catalog = explainer.catalog();
                let resource =
                    catalog.named(kind).with_context(|| format!("the server has no kind {kind:?}"))?;
                let key = Key::new(resource.kind, &namespace, name);
                let tree = report::tree(&explainer.object(&key).await?, &key);
                (serde_json::to_string_pretty(&tree)?, text::tree(&tree))
            }
            None => {
                let findings = explainer.everything(&namespace).await?;
                if let Some(first) = findings.gaps.first() {
                    eprintln!(
                        "warning: {} kinds were not looked at; the first: {}",
                        findings.gaps.len(),
                        plain(first)
                    );
                }
                let groups = report::groups(&findings);
                (serde_json::to_string_pretty(&groups)?, text::groups(&groups, &namespace))
            }
        };
        print(&match self.output {
            Format::Json => json,
            Format::Text => text,
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
