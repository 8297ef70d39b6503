//! `evenkeel release`, for people who make or run releases.

mod status;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::{Args, Subcommand};
use evenkeel_images::{PullSecrets, Source};
use evenkeel_version_operator::LocalRelease;
use evenkeel_version_payload::{Difference, Fault, Manifest, Payload, Role, Selection, Treatment};
use evenkeel_version_sources::{Load, Location};

use crate::output::{plain, print};
use crate::version::{ProfileFlags, locate};

#[derive(Subcommand)]
pub enum Release {
    /// List a release's faults by file and line. Exits with 1 if there is an error among them
    Check {
        #[arg(value_name = "DIR|IMAGE")]
        release: String,
        #[command(flatten)]
        flags: ReadFlags,
    },
    /// Show what an update would change, level by level
    Diff {
        #[arg(value_name = "OLD")]
        old: String,
        #[arg(value_name = "NEW")]
        new: String,
        /// Name the objects, without their changes
        #[arg(long)]
        name_only: bool,
        #[command(flatten)]
        flags: ReadFlags,
    },
    /// Show how far each level of the cluster's release is, and what holds it up
    Status(status::Status),
}

#[derive(Args)]
pub struct ReadFlags {
    /// A pull secret, in the format of .dockerconfigjson
    #[arg(short = 'a', long, value_name = "FILE")]
    registry_config: Option<PathBuf>,
    /// The cluster's feature set
    #[arg(long, value_name = "NAME", default_value = "Default")]
    feature_set: String,
    #[command(flatten)]
    profile: ProfileFlags,
}

type Loaded = Result<Payload, Vec<Fault>>;

impl ReadFlags {
    fn selection(&self) -> Selection {
        Selection {
            profile: self.profile.cluster_profile.clone(),
            exclude: self.profile.exclude_manifests.clone(),
            feature_set: self.feature_set.clone(),
            ..Selection::default()
        }
    }

    fn load(&self, release: &str) -> Result<Loaded> {
        let secrets = match &self.registry_config {
            Some(path) => PullSecrets::parse(
                &std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?,
            )?,
            None => PullSecrets::default(),
        };
        load(locate(release)?, &self.profile.cluster_profile, &secrets)
    }
}

pub fn load(release: LocalRelease, profile: &str, secrets: &PullSecrets) -> Result<Loaded> {
    let location = match release.folder {
        Some(folder) => Location::Folder(folder),
        None => Location::Registry(Source::new(release.image.parse()?, secrets)),
    };
    Ok(Load { location, image: release.image, profile: profile.to_owned() }.run_blocking()?)
}

pub fn sound(loaded: Loaded) -> Result<Payload> {
    loaded.map_err(|faults| {
        anyhow!(
            "the release is broken:{}",
            faults.iter().map(|it| format!("\n{}", plain(&it.to_string()))).collect::<String>()
        )
    })
}

impl Release {
    pub async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Check { release, flags } => check(flags.load(&release)?, &flags.selection()),
            Self::Diff { old, new, name_only, flags } => {
                let (old, new) = (sound(flags.load(&old)?)?, sound(flags.load(&new)?)?);
                let differences = evenkeel_version_payload::diff(&old, &new, &flags.selection());
                differences.iter().try_for_each(|difference| show(difference, name_only))?;
                print(&format!("{} to {}: {} objects differ", old.version, new.version, differences.len()))?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Status(status) => status.run().await,
        }
    }
}

fn check(loaded: Loaded, selection: &Selection) -> Result<ExitCode> {
    let (summary, (errors, warnings)) = match loaded {
        Ok(payload) => {
            let (all, included) = (payload.manifests.len(), payload.included(selection).count());
            let summary =
                format!("{}: {all} manifests, {included} of them for this profile", payload.version);
            (summary, evenkeel_version_payload::check(&payload, selection))
        }
        Err(faults) => ("The release cannot be loaded".to_owned(), (faults, Vec::new())),
    };
    for (severity, faults) in [("error", &errors), ("warning", &warnings)] {
        for Fault { file, line, message } in faults {
            print(&plain(&format!("{file}:{line}: {severity}: {message}")))?;
        }
    }
    print(&format!("{summary}. Errors: {}. Warnings: {}.", errors.len(), warnings.len()))?;
    Ok(ExitCode::from(u8::from(!errors.is_empty())))
}

fn show(Difference { object, old, new }: &Difference, name_only: bool) -> Result<()> {
    let Some(manifest) = new.or(*old) else { return Ok(()) };
    let what = match (old, new.map(|new| new.treatment)) {
        (_, None) => "left behind",
        (_, Some(Treatment::Delete)) => "deleted",
        (None, _) => "added",
        (_, Some(Treatment::CreateOnly)) => "changed, but create-only",
        _ => "changed",
    };
    print(&plain(&format!("{} {object}: {what} ({}:{})", manifest.level, manifest.file, manifest.line)))?;
    let Some((old, new)) = old.zip(*new).filter(|(_, new)| !name_only && new.treatment != Treatment::Delete)
    else {
        return Ok(());
    };
    let (old, new) = (as_yaml(old)?, as_yaml(new)?);
    for hunk in similar::TextDiff::from_lines(&old, &new).unified_diff().context_radius(2).iter_hunks() {
        for line in hunk.iter_changes() {
            print(&format!("  {} {}", line.tag(), plain(line.value().trim_end())))?;
        }
    }
    Ok(())
}

fn as_yaml(manifest: &Manifest) -> Result<String> {
    let mut body = manifest.object.body();
    if let Role::Operator(expected) = &manifest.role {
        body["status"]["versions"] =
            expected.versions.iter().map(|it| format!("{} {}", it.name, it.version)).collect();
    }
    if manifest.object.kind == "Secret" {
        let values = body.get_mut("data").and_then(|data| data.as_object_mut()).into_iter().flatten();
        values.for_each(|(_, value)| *value = "(hidden)".into());
    }
    Ok(serde_saphyr::to_string(&body)?)
}
