//! `evenkeel cluster-version render`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use evenkeel_model::View;
use evenkeel_version_api::{ClusterVersion, FeatureGate};
use evenkeel_version_payload::{Manifest, Payload, Role, Selection, TEMPLATE_FOLDER, Treatment, template};

use super::PayloadRoot;
use crate::version::ProfileFlags;

const BOOTSTRAP_FOLDER: &str = "bootstrap";
/// Their kinds and namespace do not exist while a cluster boots.
const MONITORING_FILES: [&str; 3] = [
    "manifests/0000_90_cluster-version-operator_00_prometheusrole.yaml",
    "manifests/0000_90_cluster-version-operator_01_prometheusrolebinding.yaml",
    "manifests/0000_90_cluster-version-operator_02_servicemonitor.yaml",
];

#[derive(Args)]
pub struct Render {
    /// Gets manifests/ and bootstrap/
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// What templates get for .ReleaseImage
    #[arg(long, value_name = "IMAGE")]
    release_image: String,
    /// A ClusterVersion whose overrides apply
    #[arg(long, value_name = "FILE")]
    cluster_version_manifest_path: Option<PathBuf>,
    /// A FeatureGate whose set and gates apply
    #[arg(long, value_name = "FILE")]
    feature_gate_manifest_path: Option<PathBuf>,
    #[command(flatten)]
    root: PayloadRoot,
    #[command(flatten)]
    profile: ProfileFlags,
}

impl Render {
    pub fn run(self) -> Result<()> {
        let payload = self.root.read(&self.release_image, &self.profile.cluster_profile)?;
        let gates: FeatureGate = one(self.feature_gate_manifest_path.as_deref())?;
        let selection = Selection {
            profile: self.profile.cluster_profile.clone(),
            feature_set: gates.feature_set().to_owned(),
            feature_gates: gates.enabled([payload.release.version.as_str()]),
            overrides: one::<ClusterVersion>(self.cluster_version_manifest_path.as_deref())?.spec.overrides,
            ..Selection::default()
        };
        let is_needed = |manifest: &&Manifest| match manifest.file.starts_with(&format!("{TEMPLATE_FOLDER}/"))
        {
            true => !MONITORING_FILES.contains(&&*manifest.file),
            false => {
                manifest.object.group == "config.openshift.io"
                    && ["ClusterImagePolicy", "ImagePolicy"].contains(&&*manifest.object.kind)
            }
        };
        self.write(TEMPLATE_FOLDER, payload.included(&selection).filter(is_needed))?;
        let bootstrap = self.bootstrap(&payload)?;
        self.write(
            BOOTSTRAP_FOLDER,
            bootstrap.iter().filter(|it| selection.includes(it, payload.version.major)),
        )
    }

    fn bootstrap(&self, payload: &Payload) -> Result<Vec<Manifest>> {
        let profile = &self.profile.cluster_profile;
        let values =
            template::Values { release_image: &self.release_image, profile, images: &payload.images };
        let mut manifests = Vec::new();
        for entry in fs::read_dir(self.root.payload_dir.join(BOOTSTRAP_FOLDER)).into_iter().flatten() {
            let path = entry?.path();
            let file = path.to_string_lossy();
            if evenkeel_manifests::is_manifest(&file) {
                let text = template::render(
                    &file,
                    &fs::read(&path).with_context(|| format!("cannot read {file}"))?,
                    &values,
                )?;
                for document in evenkeel_manifests::read(&file, text.as_bytes())? {
                    manifests.push(Manifest::new(document)?);
                }
            }
        }
        Ok(manifests)
    }

    fn write<'m>(&self, folder: &str, manifests: impl Iterator<Item = &'m Manifest>) -> Result<()> {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for manifest in manifests.filter(|manifest| manifest.treatment != Treatment::Delete) {
            if manifest.role == Role::Usurper {
                eprintln!("warning: {} is left out: it runs upstream's operator", manifest.reference());
            } else {
                let name = manifest.file.rsplit('/').next().unwrap_or_default();
                files.entry(name).or_default().push(format!("{:#}\n", manifest.object.body()));
            }
        }
        let folder = self.output_dir.join(folder);
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        files.into_iter().try_for_each(|(name, documents)| {
            fs::write(folder.join(name), documents.join("---\n"))
                .with_context(|| format!("cannot write {name}"))
        })
    }
}

/// The one object in a file, or the default without a file.
fn one<T: View + Default>(path: Option<&Path>) -> Result<T> {
    let Some(path) = path.filter(|path| !path.as_os_str().is_empty()) else { return Ok(T::default()) };
    let (file, kind) = (path.to_string_lossy(), T::KIND.name);
    let documents =
        evenkeel_manifests::read(&file, &fs::read(path).with_context(|| format!("cannot read {file}"))?)?;
    ensure!(documents.len() == 1 && documents[0].value["kind"] == kind, "{file} must hold one {kind}");
    T::deserialize(&documents[0].value).with_context(|| format!("{file} is no valid {kind}"))
}
