//! The ControllerRevisions of a StatefulSet or DaemonSet: one for each template that it has had.

mod data;
#[cfg(test)]
mod tests;

use evenkeel_kube_api::adoption;
use evenkeel_kube_api::hash::safe_encode;
use evenkeel_kube_api::template::PodTemplate;
use evenkeel_model::{Kind, Object, Plan, Selector, Stored, View, World, go_json};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

pub use self::data::TemplateId;
use self::data::{revision_data, take};

/// On a pod, names the revision that it was made from.
pub const REVISION_LABEL: &str = "controller-revision-hash";

const LONGEST_NAME_PREFIX: usize = 223;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ControllerRevision {
    #[serde(rename = "revision")]
    pub number: i64,
    #[serde(rename = "data", deserialize_with = "recorded_template")]
    template: TemplateId,
}

impl View for ControllerRevision {
    const KIND: Kind = Kind::namespaced("apps", "v1", "ControllerRevision", "controllerrevisions");
}

pub type Revision = Object<ControllerRevision>;

/// Other programs keep data of any shape in revisions.
fn recorded_template<'de, D: Deserializer<'de>>(from: D) -> Result<TemplateId, D::Error> {
    Value::deserialize(from).map(|data| TemplateId::of(take(data, "/spec/template")))
}

pub fn template_of(revision: &Revision) -> Option<PodTemplate> {
    serde_json::from_value(take(revision.read()?, "/data/spec/template")).ok()
}

pub trait Versioned: View {
    /// On a revision, holds its hash.
    const HASH_LABEL: &str;

    /// Each kind has its own, or namesakes with one template would want the same revision.
    fn hash(bytes: impl IntoIterator<Item = u8>) -> u32;

    fn selector(&self) -> &Selector;

    fn template(&self) -> TemplateId;

    fn collision_count(&self) -> i32;

    /// The revision that the status vouches for as the present template's.
    fn observed_revision(_owner: &Object<Self>) -> Option<&str> {
        None
    }
}

pub struct History<'c> {
    /// Oldest first.
    pub revisions: Vec<&'c Revision>,
    /// The revision of the owner's template as it is now.
    pub latest: &'c Revision,
}

impl<'c> History<'c> {
    /// `None` until the present template has the newest revision; the next step there is planned.
    pub fn settle<T: Versioned>(world: &World<'c>, plan: &mut Plan, owner: &Object<T>) -> Option<Self> {
        let claimed =
            adoption::claim::<ControllerRevision>(world, plan, owner, owner.selector(), |_| true, &[]);
        if claimed.unsettled {
            return None;
        }
        let mut revisions = claimed.owned;
        revisions.sort_by_key(|revision| (revision.number, revision.meta.created));
        let newest = revisions.last().copied();
        // Where the template is there in both forms, the pods run the later one.
        let found =
            revisions.iter().copied().rfind(|revision| revision.template.is_same_as(owner.template()));
        // A newer server may fill in defaults that the revision lacks. That is no new template.
        let found = found.or(newest.filter(|newest| T::observed_revision(owner) == Some(&newest.meta.name)));
        if owner.meta.is_deleting() {
            return found.map(|latest| Self { revisions, latest });
        }
        let next_number = newest.map_or(1, |newest| newest.number.saturating_add(1));
        let latest = match found {
            Some(found) if newest.is_some_and(|newest| newest.number > found.number) => {
                plan.update(found, json!({"revision": next_number}));
                return None;
            }
            Some(found) => found,
            None => record(world, plan, owner, next_number)?,
        };
        Some(Self { revisions, latest })
    }

    /// Every revision but the latest, oldest first.
    pub fn earlier(&self) -> impl Iterator<Item = &'c Revision> {
        self.revisions.iter().copied().filter(|revision| revision.meta.uid != self.latest.meta.uid)
    }

    /// The earlier revisions that are not on their way out, which a finalizer can make a long one.
    pub fn kept(&self) -> impl Iterator<Item = &'c Revision> {
        self.earlier().filter(|revision| !revision.meta.is_deleting())
    }

    /// Earlier revisions that are the latest over again.
    pub fn twins(&self) -> impl Iterator<Item = &'c Revision> {
        self.kept().filter(|revision| revision.template == self.latest.template)
    }
}

/// Plans a new revision. Gives one only if a namesake of the owner has left the very same behind.
fn record<'c, T: Versioned>(
    world: &World<'c>,
    plan: &mut Plan,
    owner: &Object<T>,
    number: i64,
) -> Option<&'c Revision> {
    let data = revision_data(owner);
    let collisions = owner.collision_count();
    let hash = safe_encode(T::hash(go_json(&data).into_iter().chain(collisions.to_string().into_bytes())));
    let name = format!("{}-{hash}", owner.meta.name.get(..LONGEST_NAME_PREFIX).unwrap_or(&owner.meta.name));
    match world.get::<ControllerRevision>(&owner.meta.namespace, &name) {
        Some(holder) if holder.template.is_same_as(owner.template()) => return Some(holder),
        Some(_) => {
            plan.update(owner, json!({"status": {"collisionCount": collisions.saturating_add(1)}})).status();
        }
        None => {
            let labels = PodTemplate::of(owner).labels().with(T::HASH_LABEL, &hash);
            let metadata = json!({
                "labels": labels,
                "annotations": owner.meta.annotations,
                "ownerReferences": [owner.as_controller()],
            });
            let body = json!({"metadata": metadata, "data": data, "revision": number});
            plan.create::<ControllerRevision>(&owner.meta.namespace, &name, body).failure_event(
                owner,
                "FailedCreate",
                "Error creating revision: ",
            );
            evenkeel_kube_api::admission::explain_last_refusal(world, plan, owner);
        }
    }
    None
}
