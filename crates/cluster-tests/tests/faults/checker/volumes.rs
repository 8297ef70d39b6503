//! No volume is bound twice. The workload never pre-binds a claim or frees a released volume.

use super::Verdict;
use super::world::{Life, Transition, World};

pub fn check(world: &World, change: &Transition) -> Verdict {
    let object = &change.object;
    let (volume, rightful) = match &*object.kind {
        "PersistentVolumeClaim" if !object.spec.volume_name.is_empty() => {
            (&object.spec.volume_name, &*object.meta.uid)
        }
        "PersistentVolume" => {
            (&object.meta.name, object.spec.claim_ref.as_ref().map_or("", |claim| &claim.uid))
        }
        _ => return Ok(()),
    };
    let mut users = world.lives().map(Life::latest).filter(|claim| claim.spec.volume_name == *volume);
    let user = users.find(|claim| claim.meta.uid != rightful).map(|claim| claim.id().to_string());
    // A binding begins on the volume, before the claim says so. It lapses if the claim takes
    // another, as when the volume is deleted half way.
    let took_another = |uid: &str| {
        let mut claims = world.lives().map(Life::latest).filter(|claim| claim.meta.uid == uid);
        claims.any(|claim| !["", volume].contains(&&*claim.spec.volume_name))
    };
    let promised = change.before.as_ref().and_then(|before| before.spec.claim_ref.as_ref());
    let promised = promised.filter(|claim| !took_another(&claim.uid));
    match user.or(promised.map(|claim| claim.uid.clone()).filter(|uid| uid != rightful)) {
        Some(other) => Err(format!("{} takes the volume {volume} from {other}", object.id())),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use evenkeel_harness::json;

    use crate::checker::script::*;

    #[test]
    fn a_volume_stays_with_its_first_claim() {
        let (disk, first, second) =
            ("PersistentVolume/disk", "PersistentVolumeClaim/a", "PersistentVolumeClaim/b");
        let given_to = |claim: &str| json!({"spec": {"claimRef": {"uid": claim}}});
        let uses_disk = || json!({"spec": {"volumeName": "disk"}});
        let bound = Script::default().put(disk, given_to(first)).put(first, uses_disk());
        bound
            .passes()
            .put(second, uses_disk())
            .violates("takes the volume disk from PersistentVolumeClaim/a");
        bound.put(disk, given_to(second)).violates("takes the volume");
        let promised = Script::default().put(disk, given_to(first));
        promised.put(disk, given_to(second)).violates("takes the volume");
        promised.put(first, json!({"spec": {"volumeName": "another"}})).put(disk, given_to(second)).passes();
        bound.put(disk, json!({"spec": {"claimRef": null}})).violates("takes the volume");
    }
}
