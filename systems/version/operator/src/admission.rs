//! From a wish for another release to the verdict on it: verify, retrieve, load, check.

use std::sync::Arc;

use evenkeel_images::Reference;
use evenkeel_model::World;
use evenkeel_version_api::capabilities::is_in_baseline;
use evenkeel_version_api::{ClusterOperator, Spec, Status};
use evenkeel_version_payload::{Payload, Selection};
use evenkeel_version_sources::{Url, Verify};
use semver::Version;

use crate::cluster::{MANAGED_CONFIG, SIGNATURES_LABEL};
use crate::preconditions::{Objection, objections};
use crate::{Settings, cluster};

pub const RETRIEVE: &str = "RetrievePayload";
pub const LOAD: &str = "LoadPayload";
pub const CHECK_VERSION: &str = "VerifyPayloadVersion";
pub const PRECONDITIONS: &str = "PreconditionChecks";
const MAX_FAULTS_NAMED: usize = 10;

#[derive(Debug, PartialEq)]
pub struct Request {
    pub image: String,
    /// Empty for whichever the image has.
    pub version: String,
    pub force: bool,
}

pub enum Halt {
    /// An answer is on its way.
    Pending,
    Refused {
        step: &'static str,
        why: String,
    },
}

pub struct Accepted {
    pub payload: Arc<Payload>,
    pub verified: bool,
    pub risks: Vec<String>,
}

/// What is wrong with the spec, besides its desired update.
pub fn faults_of(spec: &Spec) -> Vec<String> {
    let baseline = &spec.capabilities.baseline_capability_set;
    let checks = [
        (spec.upstream.is_empty() || Url::parse(&spec.upstream).is_ok(), "spec.upstream must be a URL"),
        (spec.cluster_id.is_empty() || is_uuid(&spec.cluster_id), "spec.clusterID must be a UUID"),
        (
            is_in_baseline(baseline, "").is_some(),
            "spec.capabilities.baselineCapabilitySet must be None, v4.N or vCurrent",
        ),
    ];
    checks.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault.to_owned()).collect()
}

pub fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|it| it == b'-' || it.is_ascii_hexdigit())
}

/// What `spec.desiredUpdate` asks for, or why it is invalid.
pub fn desired(spec: &Spec, status: &Status) -> Option<Result<Request, String>> {
    let update = spec.desired_update.as_ref()?;
    let version = if update.version.is_empty() && update.image.is_empty() && update.architecture == "Multi" {
        &status.desired.version
    } else {
        &update.version
    };
    let mut offered = status.available_updates.iter().filter(|it| it.version == *version).map(|it| &it.image);
    let earlier = status.history.iter().find(|entry| entry.version == *version).map(|entry| &entry.image);
    let image = match (offered.next(), offered.next()) {
        _ if !version.is_empty() && Version::parse(version).is_err() => {
            Err("its version must be a semantic version")
        }
        _ if !update.image.is_empty() => Ok(&update.image),
        _ if version.is_empty() => Err("it must have a version, an image or an architecture"),
        (_, Some(_)) => Err("several images have this version, so name one"),
        (only, _) => only.or(earlier).ok_or("without an image, its version must be an available update"),
    };
    let request =
        image.map(|image| Request { image: image.clone(), version: version.clone(), force: update.force });
    Some(request.map_err(|why| format!("spec.desiredUpdate: {why}")))
}

pub fn retrieve(world: &World, settings: &Settings, image: &str) -> Result<Arc<Payload>, Halt> {
    let failed = |why: &dyn ToString| Halt::Refused { step: RETRIEVE, why: why.to_string() };
    let load = cluster::load(world, settings, image).map_err(|why| failed(&why))?;
    // Credentials that are still being read would make this a different, and wasted, pull.
    let answer = (!world.is_incomplete()).then(|| world.poll(load)).flatten().ok_or(Halt::Pending)?;
    answer.map_err(|why| failed(why))?.clone().map_err(|faults| {
        let named: Vec<_> = faults.iter().take(MAX_FAULTS_NAMED).map(ToString::to_string).collect();
        Halt::Refused { step: LOAD, why: named.join("\n") }
    })
}

pub struct Admission<'a, 'c> {
    pub world: &'a World<'c>,
    pub settings: &'a Settings,
    pub spec: &'a Spec,
    pub status: &'a Status,
    pub current: Option<&'a Payload>,
    pub selection: &'a Selection,
}

impl Admission<'_, '_> {
    pub fn consider(&self, request: &Request) -> Result<Accepted, Halt> {
        let is_local = self.settings.local.as_ref().is_some_and(|local| local.image == request.image);
        let mut risks = Vec::new();
        let verified = !is_local
            && match self.verify(&request.image) {
                Ok(()) => true,
                Err(Halt::Refused { why, .. }) if request.force => {
                    risks.push(format!("Forced, though {why}"));
                    false
                }
                Err(halt) => return Err(halt),
            };
        let payload = retrieve(self.world, self.settings, &request.image)?;
        if !request.version.is_empty() && request.version != payload.release.version {
            let why = format!("the image has version {}, not {}", payload.release.version, request.version);
            return Err(Halt::Refused { step: CHECK_VERSION, why });
        }
        let objections = match self.status.history.is_empty() {
            true => self.newer_operator(&payload.version).into_iter().collect(),
            false => objections(self.spec, self.status, &payload.version),
        };
        let line = |it: &Objection| format!("{}: {}", it.reason, it.message);
        let blocking: Vec<_> = objections.iter().filter(|it| it.blocks).map(line).collect();
        if !blocking.is_empty() && !request.force {
            return Err(Halt::Refused { step: PRECONDITIONS, why: blocking.join("\n") });
        }
        risks.extend(blocking.iter().map(|line| format!("Forced through {line}")));
        risks.extend(objections.iter().filter(|it| !it.blocks).map(line));
        Ok(Accepted { payload, verified, risks })
    }

    fn verify(&self, image: &str) -> Result<(), Halt> {
        let refused = |why: &str| Halt::Refused {
            step: RETRIEVE,
            why: format!("the release cannot be verified: {why}"),
        };
        let digest = image.parse::<Reference>().ok().and_then(|reference| reference.digest().cloned());
        let digest = digest.ok_or_else(|| refused("only an image that is named by its digest can be"))?;
        // The cluster's own keys must not stand in for a release's that are merely out of reach.
        if self.current.is_none() && !self.status.history.is_empty() {
            return Err(refused("the current release, which has the keys, cannot be loaded"));
        }
        let trust = cluster::trust(self.world, self.current, self.selection).ok_or_else(|| {
            refused("neither the current release nor openshift-config-managed has a verification ConfigMap with a key")
        })?;
        let (at_hand, network) =
            (cluster::signatures(self.world, &digest), cluster::network(self.world, self.settings));
        let advice = format!(
            "Where no store can be reached, put the signature in a ConfigMap in {MANAGED_CONFIG}, labelled \
             {SIGNATURES_LABEL}, under the binaryData key {}-{}-1.",
            digest.algorithm(),
            digest.hex()
        );
        let verdict = (!self.world.is_incomplete())
            .then(|| self.world.poll(Verify { digest, trust, at_hand, network }));
        verdict
            .flatten()
            .ok_or(Halt::Pending)?
            .copied()
            .map_err(|why| refused(&format!("{}\n{advice}", why.message)))
    }

    /// A ClusterVersion that was deleted must not let an old release be installed over a newer one.
    fn newer_operator(&self, target: &Version) -> Option<Objection> {
        self.world.list_all::<ClusterOperator>().into_iter().find_map(|operator| {
            let version = Version::parse(operator.status.version_of("operator")?).ok()?;
            let message = format!("ClusterOperator {} is at {version} already", operator.meta.name);
            version.cmp_precedence(target).is_gt().then(|| Objection::blocking("LowDesiredVersion", message))
        })
    }
}
