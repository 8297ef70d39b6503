//! What goes with a CSV and is out of the garbage collector's reach. CRDs always stay.

use evenkeel_model::{Key, Object, Plan, Scope, Stored, View, World};
use evenkeel_olm_api::marks::CLEANUP_FINALIZER;
use evenkeel_olm_api::{Csv, Subscription};
use serde_json::json;

use super::endpoints::Converted;
use crate::kinds::{API_SERVICE, CRD, MUTATING, VALIDATING};
use crate::names;
use crate::rbac::{self, Binding, ClusterBinding, ClusterRole};
use crate::tenant::Tenant;

pub fn finalize(world: &World, csv: &Object<Csv>, plan: &mut Plan) {
    if !csv.meta.has_finalizer(CLEANUP_FINALIZER) {
        return;
    }
    let tenant = Tenant::read(world, &csv.meta.namespace);
    let others: Vec<_> = tenant.csvs.iter().filter(|it| !it.meta.is_deleting()).collect();
    let components: Vec<_> = names::components(&csv.meta).collect();
    // Its Subscription asked for a whole uninstall, and no other version is left.
    let is_uninstall =
        csv.meta.owners.iter().any(|it| {
            it.is(Subscription::KIND) && tenant.subscriptions.iter().all(|sub| sub.meta.uid != it.uid)
        }) && !components.is_empty()
            && others.iter().all(|it| names::components(&it.meta).all(|label| !components.contains(&label)));
    let goes = |it: &&dyn Stored| {
        names::belongs_to(it.meta(), csv)
            || (is_uninstall && names::components(it.meta()).eq(components.iter().copied()))
    };

    let kinds = [VALIDATING, MUTATING, API_SERVICE, ClusterBinding::KIND, ClusterRole::KIND];
    let wide = kinds.iter().flat_map(|kind| world.metadata_in(*kind, "").unwrap_or_default()).filter(goes);
    let readers =
        rbac::labelled_for::<Binding>(world, csv).into_iter().filter(|it| it.meta.namespace == "kube-system");
    for object in wide.chain(readers.map(|it| it as &dyn Stored)).filter(|it| !it.meta().is_deleting()) {
        // A successor may be taking it over.
        plan.delete(object).if_unchanged();
    }
    for name in csv.spec.webhooks.iter().flat_map(|it| &it.conversion_crds) {
        if others.iter().flat_map(|it| &it.spec.webhooks).all(|it| !it.conversion_crds.contains(name)) {
            stop_converting(world, csv, name, plan);
        }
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
fn stop_converting(world: &World, csv: &Object<Csv>, name: &str, plan: &mut Plan) {
    let key = Key::new(CRD, "", name);
    if let (Ok(Some(definition)), Ok(Some(live))) = (world.document::<Converted>(&key), world.versioned(&key))
        && definition.spec.conversion["webhook"]["clientConfig"]["service"]["namespace"] == csv.meta.namespace
    {
        plan.merge_patch(live, json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}));
    }
}
