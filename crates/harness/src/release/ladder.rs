//! Judges an update by every stored version of its objects, in etcd's order.

use std::collections::BTreeSet;

use serde_json::Value;

use super::payload::{Entry, VERSION};
use super::{Payload, has_completed};
use crate::objects::{condition, name_of, text};
use crate::wait::poll;
use crate::{Api, Recording};

pub struct Ladder(Vec<Recording>);

/// The revisions at which an object first showed the release, and was first done with it.
struct Rung<'p> {
    entry: &'p Entry,
    began: u64,
    done: u64,
}

impl Ladder {
    /// Starts to record the kinds of a release that is installed.
    pub fn record(api: &Api, payload: &Payload) -> Self {
        let resource = |object: &Value| {
            let group = text(&object["apiVersion"]).rsplit_once('/').map_or("", |(group, _)| group);
            format!("{}.{group}", text(&object["kind"]))
        };
        let resources: BTreeSet<_> =
            payload.manifests().map(resource).chain(["clusterversions".into()]).collect();
        Self(resources.iter().map(|resource| api.all_namespaces().record(resource)).collect())
    }

    /// Waits for the update to complete. Asserts that nothing of it was written before it was on
    /// record, no level before those below were done, and no manifest before its component's earlier
    /// ones; that nothing went back; and that it was not called complete early.
    #[track_caller]
    pub fn assert_climbed(&self, payload: &Payload) {
        let version = &*payload.version;
        let (versions, rungs, (accepted, completed)) = poll("the whole update to be recorded", || {
            let versions: Vec<_> = self.0.iter().flat_map(Recording::changes).map(|it| it.object).collect();
            let rungs = payload.entries.iter().map(|entry| Rung::of(entry, &versions, version));
            let rungs = rungs.collect::<Result<Vec<_>, _>>()?;
            let accepted = first(&versions, |it| it["status"]["history"][0]["version"] == version);
            let span = accepted.zip(first(&versions, |it| has_completed(it, version)));
            Ok((versions, rungs, span.ok_or("ClusterVersion is not complete")?))
        });
        for (at, rung) in rungs.iter().enumerate() {
            let Entry { level, component, object } = rung.entry;
            let name = shown(object);
            assert!(accepted < rung.began, "{name} was written before {version} was in the history");
            assert!(rung.done < completed, "{version} was complete before {name} was done");
            for (other_at, other) in rungs.iter().enumerate() {
                // A ClusterOperator is made ahead of its component.
                let is_earlier = (other.entry.level, &other.entry.component) == (*level, component)
                    && other_at < at
                    && object["kind"] != "ClusterOperator";
                let must_wait = other.entry.level < *level || is_earlier;
                assert!(
                    !must_wait || other.done < rung.began,
                    "{name} began before {} was done",
                    shown(&other.entry.object)
                );
            }
            let during = |it: &Value| is_same(it, object) && (rung.began..completed).contains(&revision(it));
            assert_eq!(first(&versions, |it| during(it) && !is_from(it, version)), None, "{name} went back");
        }
    }
}

impl<'p> Rung<'p> {
    fn of(entry: &'p Entry, versions: &[Value], version: &str) -> Result<Self, String> {
        let is_new = |it: &Value| is_same(it, &entry.object) && is_from(it, version);
        let is_done = |it: &Value| match text(&it["kind"]) {
            "ClusterOperator" => it["status"]["versions"][0]["version"] == version,
            "CustomResourceDefinition" => condition(it, "Established")["status"] == "True",
            "Job" => condition(it, "Complete")["status"] == "True",
            _ => true,
        };
        let span = first(versions, is_new).zip(first(versions, |it| is_new(it) && is_done(it)));
        span.map(|(began, done)| Self { entry, began, done })
            .ok_or(format!("{} is not done", shown(&entry.object)))
    }
}

fn shown(object: &Value) -> String {
    format!("{} {}/{}", text(&object["kind"]), text(&object["metadata"]["namespace"]), name_of(object))
}

fn is_same(one: &Value, other: &Value) -> bool {
    ["/kind", "/metadata/namespace", "/metadata/name"]
        .iter()
        .all(|part| one.pointer(part) == other.pointer(part))
}

fn is_from(object: &Value, version: &str) -> bool {
    object["metadata"]["annotations"][VERSION] == version
}

fn revision(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().expect("a numeric version")
}

fn first(versions: &[Value], wanted: impl Fn(&Value) -> bool) -> Option<u64> {
    versions.iter().filter(|it| wanted(it)).map(revision).min()
}
