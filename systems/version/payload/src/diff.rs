//! What an update from one release to another would change.

use std::collections::BTreeMap;

use evenkeel_version_api::Reference;

use crate::{Manifest, Payload, Role, Selection};

/// At least one side is there.
pub struct Difference<'p> {
    pub object: Reference,
    pub old: Option<&'p Manifest>,
    pub new: Option<&'p Manifest>,
}

/// In the order of the levels. Moving a manifest to another file is no difference.
pub fn diff<'p>(old: &'p Payload, new: &'p Payload, selection: &Selection) -> Vec<Difference<'p>> {
    let mut sides = BTreeMap::<_, [Option<&Manifest>; 2]>::new();
    for (side, payload) in [old, new].into_iter().enumerate() {
        for manifest in payload.included(selection).filter(|manifest| manifest.role != Role::Usurper) {
            sides.entry(manifest.reference()).or_default()[side] = Some(manifest);
        }
    }
    let content = |side: Option<&'p Manifest>| side.map(|it| (it.object.digest(), &it.role));
    let mut differences: Vec<_> = (sides.into_iter())
        .filter(|(_, [old, new])| content(*old) != content(*new))
        .map(|(object, [old, new])| Difference { object, old, new })
        .collect();
    differences.sort_by_key(|it| it.new.or(it.old).map(|manifest| manifest.level));
    differences
}
