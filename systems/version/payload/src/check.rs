//! Mistakes that do not stop a release from loading, but that its maker would want to know of.

use std::collections::HashMap;

use evenkeel_version_api::{ProxyStatus, capabilities};

use crate::{Fault, Level, Manifest, Payload, Role, Selection, Surroundings, Treatment};

/// The errors, and the warnings, each in the order of the files.
pub fn check(payload: &Payload, selection: &Selection) -> (Vec<Fault>, Vec<Fault>) {
    let (mut errors, mut warnings) = (Vec::new(), Vec::new());
    let proxy = ProxyStatus { no_proxy: "*".to_owned(), ..ProxyStatus::default() };
    let proxied = Surroundings { proxy, ..Surroundings::default() };
    for manifest in &payload.manifests {
        errors.extend(manifest.contradiction().map(|it| manifest.fault(it)));
        errors.extend(proxied.fit(manifest).err().map(|it| manifest.fault(it)));
        if matches!(&manifest.role, Role::Operator(expected) if expected.versions.is_empty())
            && manifest.treatment != Treatment::Delete
        {
            errors.push(manifest.fault("it lists no status.versions to wait for"));
        }
        let mut warn = |message: &str| warnings.push(manifest.fault(message));
        if manifest.rules.profiles.is_empty() {
            warn("no cluster gets it, as it has no include.release.openshift.io/PROFILE: \"true\"");
        }
        if manifest.level == Level::Last {
            warn("its file is not named 0000_LEVEL_COMPONENT_*, so it comes after every level");
        }
        if manifest.role == Role::Usurper {
            warn("it runs upstream's operator, so Evenkeel leaves it out");
        }
        for name in
            manifest.capabilities().iter().filter(|name| capabilities::built_in().all(|it| it != *name))
        {
            warn(&format!("{name:?} is not one of OpenShift's capabilities"));
        }
    }
    let included: Vec<_> = payload.included(selection).collect();
    let mut seen = HashMap::new();
    for (at, manifest) in included.iter().enumerate() {
        if let Some(Manifest { file, line, .. }) = seen.insert(manifest.reference(), *manifest) {
            errors.push(manifest.fault(format!("it is also at {file}:{line}")));
        }
        let comes_too_late = |later: &&&Manifest| {
            later.provides_for(&manifest.object)
                && (later.level > manifest.level || later.component == manifest.component)
        };
        if let Some(later) =
            included[at + 1..].iter().find(comes_too_late).filter(|_| manifest.treatment != Treatment::Delete)
        {
            let Manifest { file, line, .. } = later;
            let message = format!("it needs {}, which comes later, at {file}:{line}", later.reference());
            // An install gets there, as all its components go at once, and an update may find it there.
            let is_deadlock = (later.level, &later.component) == (manifest.level, &manifest.component);
            if is_deadlock { &mut errors } else { &mut warnings }.push(manifest.fault(message));
        }
    }
    for faults in [&mut errors, &mut warnings] {
        faults.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    }
    (errors, warnings)
}
