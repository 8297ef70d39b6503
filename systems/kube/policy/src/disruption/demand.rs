//! How many pods a budget expects, and how many of them must be healthy.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_kube_api::IntOrString;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Key, Kind, Object, OwnerReference, Plan, Scope, Stored, World};

use super::budget::Budget;
use crate::scale::{self, NoWorkload};

const REPLICA_SET: Kind = Kind::namespaced("apps", "v1", "ReplicaSet", "replicasets");
const DEPLOYMENT: Kind = Kind::namespaced("apps", "v1", "Deployment", "deployments");

#[derive(Default)]
pub struct Demand {
    pub expected: i32,
    pub healthy: i32,
    /// The workloads whose sizes make up `expected`, if the budget is relative to them.
    pub sizes: BTreeMap<Key, i32>,
    pub has_unmanaged_pods: bool,
}

impl Demand {
    pub fn of(
        world: &World,
        budget: &Object<Budget>,
        pods: &[&Object<Pod>],
        plan: &mut Plan,
    ) -> Result<Self, String> {
        let share = |amount: &IntOrString, total| {
            amount.of_rounded_up(total).ok_or_else(|| "invalid value for IntOrString".to_owned())
        };
        match (&budget.spec.max_unavailable, &budget.spec.min_available) {
            (Some(most), _) => {
                let demand = Self::of_owners(world, pods, plan)?;
                Ok(Self {
                    healthy: demand.expected.saturating_sub(share(most, demand.expected)?).max(0),
                    ..demand
                })
            }
            (None, Some(IntOrString::Int(least))) => {
                let expected = i32::try_from(pods.len()).unwrap_or(i32::MAX);
                Ok(Self { expected, healthy: *least, ..Self::default() })
            }
            (None, Some(least)) => {
                let demand = Self::of_owners(world, pods, plan)?;
                Ok(Self { healthy: share(least, demand.expected)?, ..demand })
            }
            (None, None) => Ok(Self::default()),
        }
    }

    fn of_owners(world: &World, pods: &[&Object<Pod>], plan: &mut Plan) -> Result<Self, String> {
        let mut seen = BTreeSet::new();
        let owned = pods.iter().filter_map(|pod| Some((*pod, pod.meta.controller()?)));
        let owned = owned.filter(|(_, owner)| seen.insert(&owner.uid));
        let workloads: Vec<_> = owned.map(|(pod, owner)| workload_of(world, pod, owner, plan)).collect();
        // Until Deployments are loaded, each of their ReplicaSets would be asked for its scale.
        if world.is_incomplete() {
            return Ok(Self::default());
        }
        let sizes = workloads.into_iter().map(|workload| {
            let workload = workload?;
            let scale = scale::read(world, workload, scale::spec_epoch(workload));
            Ok((workload.key(), scale.map_err(|refusal| refusal.message)?.spec.replicas))
        });
        // All the questions are asked before the first missing answer ends the plan.
        let sizes: Vec<Result<_, String>> = sizes.collect();
        let sizes: BTreeMap<_, _> = sizes.into_iter().collect::<Result<_, _>>()?;
        Ok(Self {
            expected: sizes.values().fold(0, |sum: i32, size| sum.saturating_add(*size)),
            healthy: 0,
            sizes,
            has_unmanaged_pods: pods.iter().any(|pod| pod.meta.controller().is_none()),
        })
    }
}

/// The pod's controller, or the Deployment above it, whose size is steady during a rollout.
fn workload_of<'c>(
    world: &World<'c>,
    pod: &Object<Pod>,
    owner: &OwnerReference,
    plan: &mut Plan,
) -> Result<&'c dyn Stored, String> {
    let mut find = |owner: &OwnerReference| {
        let found = scale::workload(world, &pod.meta.namespace, &owner.api_version, &owner.kind, &owner.name);
        let absent = match found {
            Ok(workload) if workload.meta().uid == owner.uid => return Ok(workload),
            Ok(namesake) => namesake.key(),
            Err(NoWorkload::Missing(key)) => key,
            Err(NoWorkload::Unavailable(cause)) => return Err(cause),
            Err(NoWorkload::NotScalable(kind)) => {
                return Err(format!("{kind} does not implement the scale subresource"));
            }
            Err(NoWorkload::UnknownKind) => {
                return Err(format!(
                    "no matches for kind {:?} in version {:?}",
                    owner.kind, owner.api_version
                ));
            }
        };
        plan.confirm_metadata(absent.kind, Scope::object(&absent.namespace, &absent.name));
        Err(format!("found no controllers for pod {:?}", pod.meta.name))
    };
    let controller = find(owner)?;
    let above = controller.meta().controller().filter(|above| owner.is(REPLICA_SET) && above.is(DEPLOYMENT));
    Ok(above.and_then(|deployment| find(deployment).ok()).unwrap_or(controller))
}
