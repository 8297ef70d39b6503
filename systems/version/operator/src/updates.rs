//! The updates that the cluster's channel offers, and which of them are recommended.

use evenkeel_model::{Condition, Time, World};
use evenkeel_version_api::{ConditionalUpdate, Risk, Spec, Status};
use evenkeel_version_payload::Payload;
use evenkeel_version_sources::{GraphQuery, Offer, PromQlQuery, Url};
use semver::Version;

use crate::admission::is_uuid;
use crate::{Settings, cluster};

const DEFAULT_UPSTREAM: &str = "https://api.openshift.com/api/upgrades_info/v1/graph";
const RETRIEVED: &str = "RetrievedUpdates";
const RECOMMENDED: &str = "Recommended";

pub struct Updates<'a, 'c> {
    pub world: &'a World<'c>,
    pub settings: &'a Settings,
    pub spec: &'a Spec,
    pub current: Option<&'a Payload>,
}

type Fault = (String, String);

impl Updates<'_, '_> {
    /// Changes nothing while the answer is on its way.
    pub fn report(&self, status: &mut Status, now: Time) {
        let is_multi_arch = self.current.is_some_and(|payload| payload.is_multi_arch);
        let wants_multi_arch = self.spec.desired_update.as_ref().is_some_and(|it| it.architecture == "Multi");
        let offer = match self.query(status, is_multi_arch || wants_multi_arch) {
            Ok(_) if self.world.is_incomplete() => return,
            Ok(query) => match self.world.poll(query) {
                None => return,
                Some(Err(why)) => {
                    Err((why.reason.clone(), format!("Unable to retrieve available updates: {why}")))
                }
                Some(Ok(offer)) => {
                    offer.current.as_ref().map(|it| (offer, it)).ok_or_else(|| self.not_found(status))
                }
            },
            Err(fault) => Err(fault),
        };
        let earlier = std::mem::take(&mut status.conditional_updates);
        status.available_updates.clear();
        let (offer, current) = match offer {
            Ok(found) => found,
            Err((reason, message)) => {
                let reason = if reason == "NoAnswer" { "RemoteFailed" } else { &reason };
                return status.conditions.set(Condition::new(RETRIEVED, false, reason, message, now));
            }
        };
        status.conditions.set(Condition::new(RETRIEVED, true, "", "", now));
        if wants_multi_arch && !is_multi_arch {
            return status.available_updates.push(current.clone());
        }
        if current.image == status.desired.image {
            status.desired.channels.clone_from(&current.channels);
            status.desired.url =
                if current.url.is_empty() { &status.desired.url } else { &current.url }.clone();
        }
        status.available_updates.clone_from(&offer.updates);
        for update in &offer.conditional {
            let before = earlier.iter().find(|it| it.release.image == update.release.image);
            let mut conditions = before.map(|it| it.conditions.clone()).unwrap_or_default();
            let (verdict, is_final) = self.recommend(&update.risks, now);
            if is_final || before.is_none_or(|it| it.risks != update.risks) {
                conditions.set(verdict);
            }
            status.available_updates.extend(conditions.is_true(RECOMMENDED).then(|| update.release.clone()));
            status.conditional_updates.push(ConditionalUpdate { conditions, ..update.clone() });
        }
        status.available_updates.sort_by_cached_key(Offer::newest_first);
    }

    fn query(&self, status: &Status, multi_arch: bool) -> Result<GraphQuery, Fault> {
        let fault = |reason: &str, message: &str| (reason.to_owned(), message.to_owned());
        let upstream =
            [&self.settings.update_service, &self.spec.upstream].into_iter().find(|it| !it.is_empty());
        let upstream = upstream.map_or(DEFAULT_UPSTREAM, String::as_str);
        Url::parse(upstream)
            .map_err(|why| fault("InvalidURI", &format!("The update service's URL is invalid: {why}")))?;
        if !is_uuid(&self.spec.cluster_id) {
            return Err(fault("InvalidID", "spec.clusterID is not a UUID."));
        } else if status.desired.version.is_empty() {
            return Err(fault("NoCurrentVersion", "The cluster has no release yet."));
        } else if self.spec.channel.is_empty() {
            return Err(fault("NoChannel", "The update channel has not been configured."));
        }
        let version = Version::parse(&status.desired.version)
            .map_err(|_| fault("InvalidCurrentVersion", "The current version is not a semantic version."))?;
        Ok(GraphQuery {
            upstream: upstream.to_owned(),
            architecture: if multi_arch { "multi" } else { evenkeel_images::own_architecture() }.to_owned(),
            channel: self.spec.channel.clone(),
            cluster_id: self.spec.cluster_id.clone(),
            version,
            network: cluster::network(self.world, self.settings),
            board: self.settings.board.clone(),
        })
    }

    fn not_found(&self, status: &Status) -> Fault {
        let (version, channel) = (&status.desired.version, &self.spec.channel);
        let mut others = status.desired.channels.clone();
        if others.is_empty() {
            let minor = version.splitn(3, '.').take(2).collect::<Vec<_>>().join(".");
            others = ["stable", "fast", "candidate"].map(|kind| format!("{kind}-{minor}")).into();
        }
        others.retain(|other| other != channel);
        let advice =
            if others.is_empty() { String::new() } else { format!(" Try another: {}.", others.join(", ")) };
        (
            "VersionNotFound".to_owned(),
            format!("Version {version} is not in the channel {channel:?}.{advice}"),
        )
    }

    /// With whether every answer is in.
    fn recommend(&self, risks: &[Risk], now: Time) -> (Condition, bool) {
        let (mut reasons, mut messages, mut is_exposed, mut is_final) = (Vec::new(), Vec::new(), false, true);
        for risk in risks {
            let Risk { name, url, message, .. } = risk;
            let exposure = self.is_exposed_to(risk);
            is_final &= exposure.is_some();
            let (reason, text) = match exposure.unwrap_or(Err("no answer yet".to_owned())) {
                Ok(false) => continue,
                Ok(true) => {
                    is_exposed = true;
                    let is_word = name.starts_with(|it: char| it.is_ascii_alphabetic())
                        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
                    (if is_word { name.as_str() } else { "ExposedToRisks" }, format!("{message} {url}"))
                }
                Err(why) => (
                    "EvaluationFailed",
                    format!("Cannot tell whether {name} applies ({why}). {message} {url}"),
                ),
            };
            reasons.extend((!reasons.contains(&reason)).then_some(reason));
            messages.push(text);
        }
        let mut verdict = match reasons[..] {
            [] => Condition::new(
                RECOMMENDED,
                true,
                "NotExposedToRisks",
                "None of its risks applies to this cluster.",
                now,
            ),
            [only] => Condition::new(RECOMMENDED, false, only, messages.join("\n\n"), now),
            _ => Condition::new(RECOMMENDED, false, "MultipleReasons", messages.join("\n\n"), now),
        };
        if !reasons.is_empty() && !is_exposed {
            verdict.status = "Unknown".to_owned();
        }
        (verdict, is_final)
    }

    /// The first rule that can be evaluated decides. `None` while an answer is on its way.
    fn is_exposed_to(&self, risk: &Risk) -> Option<Result<bool, String>> {
        let mut fault = String::new();
        for rule in &risk.matching_rules {
            let Some(query) = rule.promql.as_ref().filter(|_| rule.kind == "PromQL") else {
                return Some(Ok(true));
            };
            let own_id = if self.settings.hosted { &self.spec.cluster_id } else { "" };
            let query = query.promql.replace("_id=\"\"", &format!("_id=\"{own_id}\""));
            match self.world.poll(PromQlQuery { server: self.settings.prometheus.clone(), query })? {
                Ok(matches) => return Some(Ok(*matches)),
                Err(why) => fault.clone_from(&why.message),
            }
        }
        Some(Err(fault))
    }
}
