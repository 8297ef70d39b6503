//! The objects of a namespace in a form that two clusters can agree on.

use serde_json::{Map, Value};

use crate::api::Api;
use crate::normalize::Normalizer;
use crate::objects::name_of;

/// Where generated names, hashes and addresses come from, whichever objects mention them.
const CONTEXT: [&str; 4] = ["pods", "replicasets", "controllerrevisions", "services"];

/// What to read from a namespace. Of a cluster-scoped resource it takes the objects that mention the
/// namespace's name anywhere.
///
/// What must differ between two clusters is replaced by a placeholder: UIDs, versions, times, managed
/// fields, generated names, template hashes, allocated addresses and ports, simulated nodes' names and
/// zones, the root CA, and the order of sets. Everything else is compared.
#[derive(Clone)]
pub struct Snapshot {
    api: Api,
    base: Normalizer,
    resources: Vec<String>,
    omitted: Vec<(String, String)>,
}

impl Snapshot {
    pub(crate) fn new(api: Api, base: Normalizer, resources: &[&str]) -> Self {
        Self {
            api,
            base,
            resources: resources.iter().map(|&name| name.into()).collect(),
            omitted: Vec::new(),
        }
    }

    /// Leaves a field out, by a JSON pointer in which `*` stands for every item and `~1` for a slash.
    #[track_caller]
    pub fn without(mut self, resource: &str, pointer: &str) -> Self {
        assert!(self.resources.iter().any(|name| name == resource), "{resource} is not in the snapshot");
        self.omitted.push((resource.into(), pointer.into()));
        self
    }

    /// The state at this moment, keyed by `resource/name`: for a step in the middle of a scenario.
    pub fn now(&self) -> Value {
        let lists: Vec<_> = self.resources.iter().map(|resource| (resource, self.read(resource))).collect();
        let unread = CONTEXT.iter().filter(|&name| !self.resources.iter().any(|read| read == name));
        let context: Vec<_> = unread.flat_map(|resource| self.read(resource)).collect();
        let mut normalizer = self.base.clone();
        normalizer.learn(lists.iter().flat_map(|(_, objects)| objects).chain(&context));

        let mut state = Map::new();
        for (resource, mut objects) in lists {
            for object in &mut objects {
                for (_, pointer) in self.omitted.iter().filter(|(from, _)| from == resource) {
                    remove(object, &pointer.split('/').skip(1).collect::<Vec<_>>());
                }
                normalizer.normalize(object);
            }
            objects.sort_by_cached_key(|object| (name_of(object).to_owned(), object.to_string()));
            for namesakes in objects.chunk_by(|a, b| name_of(a) == name_of(b)) {
                for (index, object) in namesakes.iter().enumerate() {
                    let suffix = if index == 0 { String::new() } else { format!(" #{}", index + 1) };
                    state.insert(format!("{resource}/{}{suffix}", name_of(object)), object.clone());
                }
            }
        }
        state.into()
    }

    fn read(&self, resource: &str) -> Vec<Value> {
        let mut objects = self.api.list(resource, "");
        if !self.api.resource(resource).namespaced {
            objects.retain(|object| object.to_string().contains(&self.api.namespace));
        }
        objects
    }
}

fn remove(value: &mut Value, path: &[&str]) {
    let [step, rest @ ..] = path else { return };
    let key = step.replace("~1", "/");
    match value {
        Value::Array(items) => {
            let chosen =
                items.iter_mut().enumerate().filter(|(index, _)| key == "*" || key == index.to_string());
            chosen
                .for_each(|(_, item)| if rest.is_empty() { *item = Value::Null } else { remove(item, rest) });
        }
        Value::Object(fields) if rest.is_empty() => drop(fields.remove(&key)),
        Value::Object(fields) => {
            let Some(field) = fields.get_mut(&key) else { return };
            remove(field, rest);
            // Else an object that held only this field would differ from one that never existed.
            if field.as_object().is_some_and(Map::is_empty) {
                fields.remove(&key);
            }
        }
        _ => {}
    }
}
