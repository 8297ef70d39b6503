//! Whether a cluster may move to a version.

use evenkeel_version_api::{Spec, Status};
use semver::Version;

use crate::upgradeable::OVERRIDES_SET;

#[derive(Debug)]
pub struct Objection {
    pub blocks: bool,
    pub reason: String,
    pub message: String,
}

impl Objection {
    pub fn blocking(reason: &str, message: String) -> Self {
        Self { blocks: true, reason: reason.to_owned(), message }
    }

    fn warning(reason: &str, message: String) -> Self {
        Self { blocks: false, reason: reason.to_owned(), message }
    }
}

pub fn objections(spec: &Spec, status: &Status, target: &Version) -> Vec<Objection> {
    let Ok(current) = Version::parse(&status.desired.version) else {
        let message =
            format!("the current version {:?} cannot be compared with {target}", status.desired.version);
        return vec![Objection::warning("InvalidCurrentVersion", message)];
    };
    let all = [
        distance(status, &current, target),
        vetoed(spec, status, &current, target),
        unrecommended(spec, status, target),
    ];
    all.into_iter().flatten().collect()
}

fn minor(version: &Version) -> (u64, u64) {
    (version.major, version.minor)
}

fn distance(status: &Status, current: &Version, target: &Version) -> Option<Objection> {
    let (reason, why) = if target.cmp_precedence(current).is_lt() {
        let previous = status.history.get(1).and_then(|entry| Version::parse(&entry.version).ok());
        if previous.as_ref() == Some(target) && minor(target) == minor(current) {
            return None;
        }
        ("LowDesiredVersion", "the only way back is to the previous release, within one minor version")
    } else if target.major > current.major && (current.major, minor(target)) != (4, (5, 0)) {
        ("MajorVersionUpdate", "the only change of major version is from 4 to 5.0")
    } else if target.major == current.major && target.minor > current.minor.saturating_add(1) {
        ("MultipleMinorVersionsUpdate", "minor versions cannot be skipped")
    } else {
        return None;
    };
    Some(Objection::blocking(reason, format!("{current} cannot be followed by {target}: {why}")))
}

fn vetoed(spec: &Spec, status: &Status, current: &Version, target: &Version) -> Option<Objection> {
    let veto = status.conditions.get("Upgradeable").filter(|it| it.status == "False")?;
    if minor(target) > minor(current) {
        return Some(Objection::blocking(&veto.reason, veto.message.clone()));
    }
    if spec.overrides.iter().any(|it| it.unmanaged) {
        return Some(Objection::warning(
            OVERRIDES_SET,
            "the objects in spec.overrides will not be updated".to_owned(),
        ));
    }
    let completed = Version::parse(&status.last_completed()?.version).ok()?;
    let size = if completed.major == current.major { "Minor" } else { "Major" };
    (minor(&completed) < minor(current)).then(|| {
        let message = format!("the update from {completed} to {current} has not finished");
        Objection::warning(&format!("{size}VersionClusterUpdateInProgress"), message)
    })
}

fn unrecommended(spec: &Spec, status: &Status, target: &Version) -> Option<Objection> {
    let (from, to) = (&status.desired.version, target.to_string());
    if status.available_updates.iter().any(|update| update.version == to) {
        return None;
    }
    let conditional = status.conditional_updates.iter().find(|update| update.release.version == to);
    let (reason, why) = match conditional.and_then(|update| update.conditions.get("Recommended")) {
        Some(verdict) => (verdict.reason.as_str(), verdict.message.as_str()),
        None if spec.channel.is_empty() => ("NoChannel", "no channel is set"),
        None if status.conditions.is_true("RetrievedUpdates") => {
            ("UnknownUpdate", "the channel does not offer it")
        }
        None => ("UnknownUpdate", "the channel's updates could not be retrieved"),
    };
    Some(Objection::warning(
        reason,
        format!("the update from {from} to {to} is not known to be recommended: {why}"),
    ))
}
