//! What goes with a CSV and is out of the garbage collector's reach. CRDs always stay.

use evenkeel_model::{Key, Object, Plan, Scope, Stored, View, World};
use evenkeel_olm_api::marks::CLEANUP_FINALIZER;
use evenkeel_olm_api::{Csv, Subscription};
use serde_json::json;

use super::endpoints::Converted;
use crate::install::steps;
use crate::kinds::{API_SERVICE, CRD, MUTATING, VALIDATING};
use crate::names;
use crate::rbac::{self, Binding, ClusterBinding, ClusterRole};
use crate::tenant::{Tenant, proof_of};

pub fn finalize(world: &World, csv: &Object<Csv>, plan: &mut Plan) {
    if !csv.meta.has_finalizer(CLEANUP_FINALIZER) {
        return;
    }
    let tenant = Tenant::read(world, &csv.meta.namespace);
    let others: Vec<_> = tenant.csvs.iter().filter(|it| !it.meta.is_deleting()).collect();
    // Its Subscription asked for a whole uninstall, and no other version is left.
    let has_lost_owner =
        csv.meta.owners.iter().any(|it| {
            it.is(Subscription::KIND) && tenant.subscriptions.iter().all(|sub| sub.meta.uid != it.uid)
        });
    let uninstalled = proof_of(csv)
        .filter(|label| has_lost_owner && others.iter().all(|it| proof_of(it).as_ref() != Some(label)));
    let goes = |it: &&dyn Stored| {
        names::belongs_to(it.meta(), csv)
            || uninstalled.as_deref().is_some_and(|label| names::components(it.meta()).eq([label]))
    };

    let mut kinds = vec![VALIDATING, MUTATING, API_SERVICE, ClusterBinding::KIND, ClusterRole::KIND];
    if uninstalled.is_some() {
        let bundled =
            steps::served_kinds(world).filter(|it| !it.namespaced && *it != CRD && !kinds.contains(it));
        kinds.extend(bundled.collect::<Vec<_>>());
    }
    // What cannot be listed cannot be known to be gone.
    let Ok(wide) = kinds.iter().map(|kind| world.metadata_in(*kind, "")).collect::<Result<Vec<_>, _>>()
    else {
        return;
    };
    let wide = wide.into_iter().flatten().filter(goes);
    let readers =
        rbac::labelled_for::<Binding>(world, csv).into_iter().filter(|it| it.meta.namespace == "kube-system");
    for object in wide.chain(readers.map(|it| it as &dyn Stored)).filter(|it| !it.meta().is_deleting()) {
        // A successor may be taking it over.
        plan.delete(object).if_unchanged();
    }
    for name in csv.spec.converted().filter(|name| others.iter().all(|it| !it.spec.converts(name))) {
        stop_converting(world, csv, name, plan);
    }
    if plan.actions.is_empty() {
        // What a plan or an earlier leader has just made may not be in the cache yet.
        kinds
            .iter()
            .filter(|_| tenant.successor(csv).is_none())
            .for_each(|it| plan.confirm_metadata(*it, Scope::all()));
        plan.update(csv, Plan::without_finalizer(csv, CLEANUP_FINALIZER));
    } else {
        plan.confirm::<Csv>(Scope::namespace(&csv.meta.namespace));
    }
}

/// With its webhook gone, a CRD's objects could be neither read nor deleted.
pub fn stop_converting(world: &World, csv: &Object<Csv>, name: &str, plan: &mut Plan) {
    let key = Key::new(CRD, "", name);
    if let (Ok(Some(definition)), Ok(Some(live))) = (world.document::<Converted>(&key), world.versioned(&key))
        && definition.spec.conversion["webhook"]["clientConfig"]["service"]["namespace"] == csv.meta.namespace
    {
        plan.merge_patch(live, json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}));
    }
}
