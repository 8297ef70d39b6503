//! The version system's flags, for `run`, `up`, `shadow` and `cluster-version start`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgAction, Args};
use evenkeel_client::{Client, Request};
use evenkeel_engine::{Election, System};
use evenkeel_images::Reference;
use evenkeel_kube_api::flags::boolean;
use evenkeel_version_api::{NAME, NAMESPACE, capabilities};
use evenkeel_version_operator::{LocalRelease, Settings};
use evenkeel_version_payload::{DEFAULT_PROFILE, RELEASE_FOLDER};
use evenkeel_version_sources::Prometheus;
use hyper::Method;
use serde_json::json;

pub const SYSTEM: &str = "version";
const NAMESPACE_ATTEMPTS: u32 = 20;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct VersionFlags {
    /// The release to install: a folder with manifests/ and release-manifests/, or an image
    #[arg(long, value_name = "DIR|IMAGE")]
    pub release: Option<String>,
    #[command(flatten)]
    operator: OperatorFlags,
}

#[derive(Args)]
pub struct ProfileFlags {
    /// The PROFILE in include.release.openshift.io/PROFILE
    #[arg(long, value_name = "PROFILE", env = "CLUSTER_PROFILE", default_value = DEFAULT_PROFILE)]
    pub cluster_profile: String,
    /// The ID in exclude.release.openshift.io/ID
    #[arg(long, value_name = "ID", env = "EXCLUDE_MANIFESTS", default_value = "")]
    pub exclude_manifests: String,
}

#[derive(Args)]
pub struct OperatorFlags {
    #[command(flatten)]
    profile: ProfileFlags,
    /// The update service, whatever ClusterVersion's spec.upstream says
    #[arg(long, value_name = "URL", default_value = "")]
    update_service: String,
    /// Move to the newest recommended update whenever the current release is complete
    #[arg(long, value_name = "BOOL", default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enable_auto_update: bool,
    /// Capabilities that are on whatever the spec says
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    always_enable_capabilities: Vec<String>,
    /// Let an update pass an operator that is degraded, but available and at its new version
    #[arg(long)]
    continue_past_degraded: bool,
    /// The Prometheus that evaluates the risks of conditional updates
    #[arg(long, value_name = "URL")]
    #[arg(default_value = "https://thanos-querier.openshift-monitoring.svc.cluster.local:9091")]
    metrics_url: String,
    /// The authorities of its certificate
    #[arg(long, value_name = "FILE", default_value = "/etc/tls/service-ca/service-ca.crt")]
    metrics_ca_bundle_file: PathBuf,
    /// The bearer token for it
    #[arg(long, value_name = "FILE", default_value = "/var/run/secrets/kubernetes.io/serviceaccount/token")]
    metrics_token_file: PathBuf,
}

impl OperatorFlags {
    pub fn settings(&self, local: Option<LocalRelease>) -> Result<Settings> {
        let always_enabled: Vec<_> =
            self.always_enable_capabilities.iter().filter(|it| !it.is_empty()).cloned().collect();
        if let Some(unknown) =
            always_enabled.iter().find(|name| capabilities::built_in().all(|it| it != *name))
        {
            bail!("--always-enable-capabilities: {unknown:?} is not a capability");
        }
        Ok(Settings {
            local,
            profile: self.profile.cluster_profile.clone(),
            exclude: self.profile.exclude_manifests.clone(),
            update_service: self.update_service.clone(),
            auto_update: self.enable_auto_update,
            always_enabled,
            continue_past_degraded: self.continue_past_degraded,
            prometheus: Prometheus {
                url: self.metrics_url.clone(),
                ca_file: self.metrics_ca_bundle_file.clone(),
                token_file: self.metrics_token_file.clone(),
            },
            ..Settings::default()
        })
    }
}

impl VersionFlags {
    pub fn system(&self) -> Result<System> {
        let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_be_bytes()).into_uuid();
        let settings = self.operator.settings(self.release.as_deref().map(locate).transpose()?)?;
        Ok(system(Settings { fresh_cluster_id: Some(id.to_string()), ..settings }))
    }
}

pub fn system(settings: Settings) -> System {
    let election = Some(Election::new(NAMESPACE, NAME));
    System { name: SYSTEM, controllers: evenkeel_version_operator::controllers(settings), election }
}

/// An image must name its registry, so that a mistyped folder is not looked for on a public one.
pub fn locate(release: &str) -> Result<LocalRelease> {
    if Path::new(release).is_dir() {
        let folder = Path::new(release).canonicalize().with_context(|| format!("cannot read {release}"))?;
        ensure!(folder.join(RELEASE_FOLDER).is_dir(), "{release} is no release: it has no {RELEASE_FOLDER}/");
        return Ok(LocalRelease { image: format!("file://{}", folder.display()), folder: Some(folder) });
    }
    let is_image =
        release.parse::<Reference>().is_ok_and(|it| release.starts_with(&format!("{}/", it.registry())));
    ensure!(is_image, "{release} is neither a folder nor an image such as REGISTRY/NAME@sha256:DIGEST");
    Ok(LocalRelease { image: release.to_owned(), folder: None })
}

/// Plain Kubernetes lacks the namespace of the version system's lease, and no controller acts
/// before that is held.
pub async fn make_room_for_lease(client: &Client, systems: &[System]) -> Result<()> {
    if !systems.iter().any(|system| system.name == SYSTEM && system.election.is_some()) {
        return Ok(());
    }
    let mut attempts_left = NAMESPACE_ATTEMPTS;
    loop {
        let result = match client.get(&format!("/api/v1/namespaces/{NAMESPACE}")).await {
            Err(refusal) if refusal.is_not_found() => {
                let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
                client.send(Request::new(Method::POST, "/api/v1/namespaces").json(&body)).await.map(drop)
            }
            found => found.map(drop),
        };
        attempts_left -= 1;
        if result.is_ok() || attempts_left == 0 {
            return result.with_context(|| format!("cannot make sure of the namespace {NAMESPACE}"));
        }
        tokio::time::sleep(BETWEEN_ATTEMPTS).await;
    }
}
