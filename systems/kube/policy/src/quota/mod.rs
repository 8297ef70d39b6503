//! Keeps a ResourceQuota's status: its limits, and how much of each is used.
//!
//! Admission adds to `status.used` before an object exists and never takes anything off. So the
//! figure to store is the count of what exists, plus the charges whose objects may yet appear.

mod charges;
mod count;
mod measure;
mod pods;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::pod::Pod;
use evenkeel_kube_api::quota::{QuotaStatus, ResourceQuota};
use evenkeel_kube_api::resource_claim::ResourceClaim;
use evenkeel_kube_api::service::Service;
use evenkeel_model::{
    Controller, Identity, Key, Kind, Object, Plan, Scope, Source, Stored, Time, Trigger, World, changes_at,
};

use self::charges::Charges;
use self::count::{Census, Seen};
use self::measure::Measure;
pub use self::pods::{Bound, usage as pod_usage};

/// Longer than etcd takes to store or refuse an object that has passed admission.
const CHARGE_LIFETIME: Duration = Duration::from_secs(10);
/// A write of ours during a burst of creates would make admission's writes conflict, or the
/// reverse. While there is ample room, giving some back waits for a lull, though not for long.
const LULL: Duration = Duration::from_millis(500);
const LONGEST_WAIT_FOR_LULL: Duration = Duration::from_secs(2);

pub struct Quotas {
    charge_lifetime: Duration,
}

#[derive(Default)]
struct Memory {
    uid: String,
    version: String,
    seen: Seen,
    charges: BTreeMap<String, Charges>,
    releasing_since: Option<Time>,
}

impl Quotas {
    pub fn new(sync_period: Duration) -> Self {
        let period = Some(sync_period).filter(|period| !period.is_zero());
        Self { charge_lifetime: period.map_or(CHARGE_LIFETIME, |period| period.min(CHARGE_LIFETIME)) }
    }
}

impl Controller for Quotas {
    fn identity(&self) -> Identity {
        Identity::new("resourcequota-controller").queue("resourcequota_primary")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<ResourceQuota>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![
            Source::of::<Pod>(),
            Source::of::<Service>(),
            Source::of::<Claim>(),
            Source::of::<ResourceClaim>(),
        ]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(quota) = world.at::<ResourceQuota>(key) else { return };
        let blank = Memory::default();
        let past = world.memory::<Memory>().filter(|past| past.uid == quota.meta.uid).unwrap_or(&blank);
        let rewritten = past.version != quota.meta.resource_version;
        let mut census = Census::new(world, quota, &past.seen);
        let mut status = QuotaStatus { hard: quota.spec.hard.clone(), ..QuotaStatus::default() };
        let mut all_charges = BTreeMap::new();
        let mut kinds_to_confirm = Vec::new();

        for name in quota.spec.hard.keys() {
            let stored = quota.status.used.get(name).copied();
            let counted =
                Measure::named(name, world.catalog()).and_then(|measure| census.count(&measure, plan));
            let count = match counted {
                Ok(count) => count,
                Err(obstacle) => {
                    obstacle.explain(quota, name, plan);
                    status.used.extend(stored.map(|stored| (name.clone(), stored)));
                    continue;
                }
            };
            let mut charges = past.charges.get(name).cloned().unwrap_or_default();
            charges.observe(stored.unwrap_or_default(), rewritten, &count, world.now());
            let settlement = charges.settle(count.total, world.now(), self.charge_lifetime);
            kinds_to_confirm.extend(settlement.drops_charge.then_some(count.kind));
            settlement.next_expiry.into_iter().for_each(|expiry| plan.wake_at(expiry));
            // An equal amount keeps its spelling.
            let used = stored.filter(|stored| *stored == settlement.used).unwrap_or(settlement.used);
            status.used.insert(name.clone(), used);
            all_charges.insert(name.clone(), charges);
        }

        let releasing_since =
            is_leisurely_release(quota, &status).then(|| past.releasing_since.unwrap_or(world.now()));
        let last_charge = all_charges.values().filter_map(|charges| charges.latest).max();
        let due = releasing_since
            .zip(last_charge)
            .map(|(since, charged)| charged.plus(LULL).min(since.plus(LONGEST_WAIT_FOR_LULL)));
        if let Some(due) = due.filter(|due| *due > world.now()) {
            plan.wake_at(due);
        } else if status != quota.status {
            write(quota, &status, kinds_to_confirm, plan);
            for (name, charges) in &mut all_charges {
                status.used.get(name).into_iter().for_each(|used| charges.propose(*used));
            }
        }
        plan.remember(Memory {
            uid: quota.meta.uid.clone(),
            version: quota.meta.resource_version.clone(),
            seen: census.into_seen(),
            charges: all_charges,
            releasing_since,
        });
    }
}

/// Whether the only changes lower figures that leave at least half of their limit free.
fn is_leisurely_release(quota: &ResourceQuota, new: &QuotaStatus) -> bool {
    let old = &quota.status;
    let can_wait = |(name, used): (&String, &_)| {
        old.used
            .get(name)
            .zip(old.hard.get(name))
            .is_some_and(|(stored, limit)| stored == used || (stored > used && stored.times(2) <= *limit))
    };
    old.hard == new.hard && old.used != new.used && new.used.iter().all(can_wait)
}

fn write(
    quota: &Object<ResourceQuota>,
    status: &QuotaStatus,
    mut kinds_to_confirm: Vec<Kind>,
    plan: &mut Plan,
) {
    kinds_to_confirm.sort();
    kinds_to_confirm.dedup();
    for kind in kinds_to_confirm {
        plan.confirm_metadata(kind, Scope::namespace(&quota.meta.namespace));
    }
    // Most often the watch of quotas merely trails, and admission has raised the figure already.
    let raises = |(name, used)| quota.status.used.get(name).is_some_and(|stored| used > stored);
    if status.used.iter().any(raises) {
        plan.confirm_object(quota);
    }
    plan.update(quota, changes_at(&["status"], &quota.status, status)).status();
}

/// Why a figure cannot be counted. It then stays as it is stored.
enum Obstacle {
    UnknownResource,
    Unlistable(String),
}

impl Obstacle {
    fn explain(&self, quota: &Object<ResourceQuota>, resource: &str, plan: &mut Plan) {
        let (reason, cause, advice) = match self {
            Self::UnknownResource => (
                "QuotaResourceUnknown",
                "the cluster has no such resource to count",
                "Correct the name (count/PLURAL.GROUP for objects, requests.NAME for an extended \
                 resource), or install the kind.",
            ),
            Self::Unlistable(cause) => (
                "QuotaKindUnavailable",
                cause.as_str(),
                "Repair the API that serves the kind (kubectl get apiservices), or its conversion webhook.",
            ),
        };
        plan.blocked(reason, quota.key(), format!("{resource} is not being counted: {cause}"), advice);
    }
}
