//! Tells of claims that wait to grow. CSI resizers do the growing.

use evenkeel_kube_api::claim::Claim;
use evenkeel_model::{Controller, Identity, Key, Object, Plan, Stored, Trigger, World};
use serde_json::json;

use crate::migration::Migration;
use crate::views::{Volume, size};

/// On a volume that has grown while its file system has not.
pub const PRE_RESIZE_CAPACITY: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";
const RESIZER: &str = "volume.kubernetes.io/storage-resizer";

pub struct Expander;

fn asks_for_more(claim: &Object<Claim>) -> bool {
    claim.status.phase == "Bound" && size(&claim.spec.resources.requests) > size(&claim.status.capacity)
}

fn is_half_grown(volume: &Object<Volume>) -> bool {
    volume.meta.annotations.contains(PRE_RESIZE_CAPACITY)
}

impl Controller for Expander {
    fn identity(&self) -> Identity {
        Identity::new("persistentvolume-expander-controller")
            .account("expand-controller")
            .component("volume_expand")
            .queue("volume_expand")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![
            Trigger::matching(asks_for_more),
            Trigger::mapped(|volume: &Object<Volume>| {
                volume.spec.claim_ref.as_ref().filter(|_| is_half_grown(volume)).map(|holder| holder.key())
            }),
        ]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(claim) = world.at::<Claim>(key).filter(|claim| claim.status.phase == "Bound") else {
            return;
        };
        let Some(volume) = world.get::<Volume>("", &claim.spec.volume_name) else { return };
        if !volume.is_bound_to(&claim.meta) || !(asks_for_more(claim) || is_half_grown(volume)) {
            return;
        }
        let migration = volume.spec.disk.as_ref().and_then(Migration::of_disk);
        let message = match migration {
            Some(Migration { plugin, driver }) => {
                if claim.meta.annotations.get(RESIZER) != Some(driver) {
                    // The account may write only the status, through which annotations pass too.
                    plan.merge_patch(claim, json!({"metadata": {"annotations": {RESIZER: driver}}})).status();
                }
                format!("CSI migration enabled for {plugin}; waiting for external resizer to expand the pvc")
            }
            None => "waiting for an external controller to expand this PVC".to_owned(),
        };
        plan.event(claim, "ExternalExpanding", message);
        if asks_for_more(claim) {
            let driver = migration.map(|it| it.driver).or(volume.spec.csi.as_ref().map(|csi| &*csi.driver));
            explain(claim, driver, plan);
        }
    }
}

fn explain(claim: &Object<Claim>, driver: Option<&str>, plan: &mut Plan) {
    let (has, wants) = (size(&claim.status.capacity), size(&claim.spec.resources.requests));
    let conditions = &claim.status.conditions;
    let error = conditions.get("ControllerResizeError").or(conditions.get("NodeResizeError"));
    let (cause, advice) = match (driver, error) {
        (_, Some(error)) => (error.message.clone(), "Mend that, or lower the request again.".to_owned()),
        _ if conditions.is_true("FileSystemResizePending") => (
            "its file system grows when it is mounted".to_owned(),
            "Start or restart a pod that uses it.".to_owned(),
        ),
        (Some(driver), _) => {
            (format!("{driver} has not grown it"), format!("Check that the resizer of {driver} runs."))
        }
        (None, _) => ("only CSI volumes can grow".to_owned(), "Copy the data to a larger volume.".to_owned()),
    };
    plan.blocked("AwaitingResize", claim.key(), format!("it holds {has} of {wants}: {cause}"), advice);
}
