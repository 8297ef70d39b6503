//! What is left in a namespace, and how to delete it.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{
    Encoding, Kind, Plan, Propagation, Query, Refusal, Resource, Scope, Source, Stored, View, World,
};
use serde::Deserialize;
use serde_json::Value;

use crate::NAMED_IN_WAITS;
use crate::kinds::{blame_unreadable_kind, is_watched};

/// Deleting a collection takes a list afterwards, so it saves nothing on so few objects.
const DELETED_SINGLY: usize = 2;
const POLLING_PERIOD: Duration = Duration::from_secs(2);

pub struct Content<'c> {
    namespace: &'c str,
    cached: Vec<(&'c Resource, Vec<&'c dyn Stored>)>,
    /// Objects of kinds that can be neither watched nor deleted as a collection.
    polled: Vec<Arc<dyn Stored>>,
    /// Kinds that are deleted as a collection without a look, such as Events.
    unseen: Vec<Kind>,
    pub unreadable: Vec<(Kind, String)>,
}

impl<'c> Content<'c> {
    pub fn of_pods(world: &World<'c>, namespace: &'c str) -> Self {
        Self::of(world, namespace, |resource| resource.kind == Pod::KIND)
    }

    pub fn of_watched_kinds(world: &World<'c>, namespace: &'c str) -> Self {
        Self::of(world, namespace, is_watched)
    }

    pub fn of_everything(world: &World<'c>, namespace: &'c str) -> Self {
        // That group is another face of the core group's Events.
        Self::of(world, namespace, |resource| resource.kind.group != "events.k8s.io")
    }

    fn of(world: &World<'c>, namespace: &'c str, wanted: impl Fn(&Resource) -> bool) -> Self {
        let mut content = Self {
            namespace,
            cached: Vec::new(),
            polled: Vec::new(),
            unseen: Vec::new(),
            unreadable: Vec::new(),
        };
        for resource in world.catalog().preferred() {
            let kind = resource.kind;
            if !kind.namespaced || !wanted(resource) || !resource.allows(&["delete"]) {
                continue;
            }
            if is_watched(resource) {
                match world.metadata_in(kind, namespace) {
                    Ok(objects) => content.cached.push((resource, objects)),
                    Err(reason) => content.unreadable.push((kind, reason.0)),
                }
            } else if resource.allows(&["deletecollection"]) {
                content.unseen.push(kind);
            } else if resource.allows(&["list"]) {
                match poll(world, kind, namespace) {
                    Ok(objects) => content.polled.extend(objects),
                    Err(refusal) => content.unreadable.push((kind, refusal.message)),
                }
            }
        }
        content
    }

    pub fn objects(&self) -> impl Iterator<Item = &dyn Stored> {
        let cached = self.cached.iter().flat_map(|(_, objects)| objects.iter().map(|object| &**object));
        cached.chain(self.polled.iter().map(Arc::as_ref))
    }

    pub fn undeleted(&self) -> impl Iterator<Item = &dyn Stored> {
        self.objects().filter(|object| !object.meta().is_deleting())
    }

    pub fn has_undeleted(&self, kind: Kind) -> bool {
        self.undeleted().any(|object| object.kind() == kind)
    }

    pub fn is_empty(&self) -> bool {
        self.objects().next().is_none() && self.unreadable.is_empty()
    }

    /// Kinds that were refused go last, since a plan stops at its first failure.
    pub fn delete(&self, refusals: &[(Kind, String)], plan: &mut Plan) {
        let is_undeleted = |object: &&dyn Stored| !object.meta().is_deleting();
        for (resource, objects) in &self.cached {
            let undeleted: Vec<_> = objects.iter().copied().filter(is_undeleted).collect();
            if undeleted.len() > DELETED_SINGLY && resource.allows(&["deletecollection"]) {
                plan.delete_all(resource.kind, self.namespace);
            } else {
                delete_each(undeleted, plan);
            }
        }
        delete_each(self.polled.iter().map(Arc::as_ref).filter(is_undeleted), plan);
        plan.actions.sort_by_key(|write| refusals.iter().position(|(kind, _)| *kind == write.target.kind));
    }

    /// The last step before the namespace goes.
    pub fn confirm_and_delete_unseen(&self, plan: &mut Plan) {
        plan.confirm_catalog();
        for (resource, _) in &self.cached {
            plan.confirm_metadata(resource.kind, Scope::namespace(self.namespace));
        }
        for kind in &self.unseen {
            plan.delete_all(*kind, self.namespace);
        }
    }

    pub fn explain(&self, failure: Option<&str>, plan: &mut Plan) {
        let count = self.objects().count();
        for object in self.objects().filter(|object| object.meta().is_deleting()).take(NAMED_IN_WAITS) {
            plan.wait_for(object.key(), format!("it has to go first ({count} objects are being deleted)"));
        }
        if let Some((object, failure)) = self.undeleted().next().zip(failure) {
            plan.blocked(
                "DeletionRefused",
                object.key(),
                failure,
                "Lift the refusal: it usually comes from an admission webhook or policy that the message names",
            );
        }
        for (kind, reason) in &self.unreadable {
            blame_unreadable_kind(plan, *kind, reason, "nobody can tell whether the namespace is empty");
        }
    }
}

fn delete_each<'a>(objects: impl IntoIterator<Item = &'a dyn Stored>, plan: &mut Plan) {
    for object in objects {
        plan.delete(object).propagation(Propagation::Background);
    }
}

fn poll(world: &World, kind: Kind, namespace: &str) -> Result<Vec<Arc<dyn Stored>>, Refusal> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<Value>>,
    }
    let answer = world.ask(Query::read(kind.path(namespace, "")).every(POLLING_PERIOD));
    let items = match answer.map(|answer| answer.json::<List>()) {
        Some(Ok(list)) => list.items.unwrap_or_default(),
        // Some aggregated servers advertise a list that they do not have.
        Some(Err(refusal)) if !matches!(refusal.code, 404 | 405) => return Err(refusal),
        _ => Vec::new(),
    };
    let decode = |item: &Value| Source::metadata(kind).decode(Encoding::Json, item.to_string().as_bytes());
    items.iter().map(decode).collect::<Result<_, _>>().map_err(|fault| Refusal::unanswered(fault.to_string()))
}
