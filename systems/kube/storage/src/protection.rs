//! Finalizers that keep claims, volumes and attributes classes while they are in use.

use evenkeel_kube_api::claim::Claim;
use evenkeel_kube_api::pod::{PODS_BY_CLAIM, Pod};
use evenkeel_model::{
    Controller, Identity, Index, Key, Meta, Object, Plan, Scope, Stored, Trigger, View, World,
};
use serde_json::json;

use crate::views::{AttributesClass, Volume};

pub trait Protection: Send + Sync {
    type Protected: View;
    const IDENTITY: Identity;
    const FINALIZER: &'static str;

    /// Something that uses the object, if the cache knows of any.
    fn user(world: &World, object: &Object<Self::Protected>) -> Option<Key>;

    /// Asks for the live reads that could show a user.
    fn confirm_unused(object: &Object<Self::Protected>, plan: &mut Plan);
}

/// The finalizer belongs on an object until its deletion, and comes off after.
fn is_unsettled(meta: &Meta, finalizer: &str) -> bool {
    meta.is_deleting() == meta.has_finalizer(finalizer)
}

pub struct Protector<P>(pub P);

impl<P: Protection> Controller for Protector<P> {
    fn identity(&self) -> Identity {
        P::IDENTITY
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching::<P::Protected>(|object| is_unsettled(&object.meta, P::FINALIZER))]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(object) = world.at(key).filter(|object| is_unsettled(&object.meta, P::FINALIZER)) else {
            return;
        };
        if !object.meta.is_deleting() {
            let finalizers = [&object.meta.finalizers[..], &[P::FINALIZER.to_owned()]].concat();
            plan.update(object, json!({"metadata": {"finalizers": finalizers}}));
        } else if let Some(user) = P::user(world, object) {
            explain(world, user, plan);
        } else {
            P::confirm_unused(object, plan);
            plan.update(object, Plan::without_finalizer(object, P::FINALIZER));
        }
    }
}

fn explain(world: &World, user: Key, plan: &mut Plan) {
    if !world.is_explaining() {
        return;
    }
    let message = format!("it is being deleted, but {user} still uses it");
    if world.lifecycle(&user).ok().flatten().is_some_and(|user| user.meta().is_deleting()) {
        return plan.wait_for(user, message);
    }
    let namespace = if user.kind.namespaced { format!(" -n {}", user.namespace) } else { String::new() };
    let advice =
        format!("It goes once that has gone (kubectl delete {} {}{namespace}).", user.kind, user.name);
    plan.blocked("StillInUse", user, message, advice);
}

pub struct ClaimProtection;

impl Protection for ClaimProtection {
    type Protected = Claim;
    const IDENTITY: Identity = Identity::new("persistentvolumeclaim-protection-controller")
        .account("pvc-protection-controller")
        .queue("pvcprotection");
    const FINALIZER: &'static str = "kubernetes.io/pvc-protection";

    fn user(world: &World, claim: &Object<Claim>) -> Option<Key> {
        let pods = world.find(&PODS_BY_CLAIM, &claim.meta.namespace, &claim.meta.name);
        // Neither the scheduler nor a kubelet starts a pod whose claim is being deleted.
        pods.into_iter().find(|pod| !pod.node_name.is_empty() && holds(pod, claim)).map(Stored::key)
    }

    fn confirm_unused(claim: &Object<Claim>, plan: &mut Plan) {
        plan.confirm::<Pod>(Scope::namespace(&claim.meta.namespace));
    }
}

/// A pod lets go of its ephemeral claim once its kubelet has done with it. Otherwise a foreground
/// deletion would have each wait for the other.
fn holds(pod: &Object<Pod>, claim: &Object<Claim>) -> bool {
    let mut given =
        pod.spec.volumes.iter().filter_map(|volume| volume.source.persistent_volume_claim.as_ref());
    let shut_down = pod.meta.is_deleting() && pod.meta.deletion_grace_period_seconds == Some(0);
    given.any(|given| given.claim_name == claim.meta.name)
        || !shut_down && claim.meta.is_controlled_by(&pod.meta)
}

pub struct VolumeProtection;

impl Protection for VolumeProtection {
    type Protected = Volume;
    const IDENTITY: Identity = Identity::new("persistentvolume-protection-controller")
        .account("pv-protection-controller")
        .queue("pvprotection");
    const FINALIZER: &'static str = "kubernetes.io/pv-protection";

    fn user(world: &World, volume: &Object<Volume>) -> Option<Key> {
        let holder = volume.spec.claim_ref.as_ref().map(|holder| holder.key());
        if volume.status.phase == "Bound" {
            return Some(holder.unwrap_or_else(|| volume.key()));
        }
        // The phase may trail a bind.
        holder.filter(|holder| {
            world.at::<Claim>(holder).is_some_and(|claim| {
                volume.is_bound_to(&claim.meta) && claim.spec.volume_name == volume.meta.name
            })
        })
    }

    fn confirm_unused(volume: &Object<Volume>, plan: &mut Plan) {
        if let Some(holder) = volume.spec.claim_ref.as_ref().filter(|holder| !holder.uid.is_empty()) {
            plan.confirm::<Claim>(Scope::object(&holder.namespace, &holder.name));
        }
    }
}

const VOLUMES_BY_ATTRIBUTES: Index<Volume> = Index::new("attributes", |volume, emit| {
    volume.spec.volume_attributes_class_name.iter().for_each(|class| emit(class));
});

const CLAIMS_BY_ATTRIBUTES: Index<Claim> = Index::new("attributes", |claim, emit| {
    let target = claim.status.modify_volume_status.as_ref().map(|it| &it.target_volume_attributes_class_name);
    let (wanted, current) =
        (&claim.spec.volume_attributes_class_name, &claim.status.current_volume_attributes_class_name);
    wanted.iter().chain(current).chain(target).for_each(|class| emit(class));
});

pub struct AttributesClassProtection;

impl Protection for AttributesClassProtection {
    type Protected = AttributesClass;
    const IDENTITY: Identity =
        Identity::new("volumeattributesclass-protection-controller").queue("vacprotection");
    const FINALIZER: &'static str = "kubernetes.io/vac-protection";

    fn user(world: &World, class: &Object<AttributesClass>) -> Option<Key> {
        let claim = world.find(&CLAIMS_BY_ATTRIBUTES, "", &class.meta.name).first().map(|claim| claim.key());
        claim.or_else(|| Some(world.find(&VOLUMES_BY_ATTRIBUTES, "", &class.meta.name).first()?.key()))
    }

    fn confirm_unused(_: &Object<AttributesClass>, plan: &mut Plan) {
        plan.confirm::<Claim>(Scope::all());
        plan.confirm::<Volume>(Scope::all());
    }
}
