//! Objects in, plan out: runs a planner on a cluster described in JSON.

use std::any::Any;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::{
    Answer, Cache, Catalog, Changes, Controller, Encoding, Failure, Found, Key, Kind, Listing, Past, Plan,
    Probe, Query, Question, Refusal, Resource, Scope, Source, StoreState, Time, Topic, View,
};

/// For tests of planners. It panics on objects that make no sense.
///
/// An object's namespace defaults to `default`, its UID to `uid-<name>`, and its generation to 1.
pub struct Scene {
    pub now: Time,
    pub failure: Option<Failure>,
    /// Carried from each plan to the next, as the engine does for one key.
    pub memory: Option<Arc<dyn Any + Send + Sync>>,
    /// Kinds that cannot be listed.
    pub failing: Vec<Kind>,
    /// Group versions whose discovery fails.
    pub unavailable: Vec<String>,
    kinds: Vec<Kind>,
    objects: Vec<(Key, Value)>,
    #[allow(clippy::type_complexity)]
    answers: Box<dyn Fn(&Question) -> Result<Bytes, Refusal>>,
    #[allow(clippy::type_complexity)]
    probes: Vec<Box<dyn Fn(&dyn Any) -> Option<Result<Arc<dyn Found>, Refusal>>>>,
}

impl Default for Scene {
    /// An empty cluster at 2030-01-01T00:00:00Z.
    fn default() -> Self {
        Self {
            now: Time::from_second(1_893_456_000),
            failure: None,
            memory: None,
            failing: Vec::new(),
            unavailable: Vec::new(),
            kinds: Vec::new(),
            objects: Vec::new(),
            probes: Vec::new(),
            answers: Box::new(|question| panic!("the scene has no answer to {question:?}")),
        }
    }
}

impl Scene {
    /// Adds an object, or replaces the one of its name.
    pub fn put<T: View>(&mut self, object: Value) -> Key {
        self.put_kind(T::KIND, object)
    }

    pub fn put_kind(&mut self, kind: Kind, object: Value) -> Key {
        let text = |field: &str| object["metadata"][field].as_str();
        let key = Key::new(kind, text("namespace").unwrap_or("default"), text("name").expect("a name"));
        let mut whole = json!({"metadata": {
            "namespace": key.namespace, "uid": format!("uid-{}", key.name), "resourceVersion": "1", "generation": 1,
        }});
        json_patch::merge(&mut whole, &object);
        self.serve(kind);
        self.remove(&key);
        self.objects.push((key.clone(), whole));
        key
    }

    /// Applies a merge patch to an object.
    pub fn change(&mut self, key: &Key, change: &Value) {
        let (_, object) = self.objects.iter_mut().find(|(held, _)| held == key).expect("an object to change");
        json_patch::merge(object, change);
    }

    pub fn remove(&mut self, key: &Key) {
        self.objects.retain(|(held, _)| held != key);
    }

    /// Puts a kind in the catalog, as adding an object of it does.
    pub fn serve(&mut self, kind: Kind) {
        if !self.kinds.contains(&kind) {
            self.kinds.push(kind);
        }
    }

    pub fn answer(&mut self, answers: impl Fn(&Question) -> Result<Bytes, Refusal> + 'static) {
        self.answers = Box::new(answers);
    }

    /// Says what probes of one type find. The last word on a type wins.
    pub fn find<P: Probe>(&mut self, finds: impl Fn(&P) -> Result<P::Found, Refusal> + 'static) {
        self.probes.push(Box::new(move |probe| {
            Some(finds(probe.downcast_ref()?).map(|found| Arc::new(found) as Arc<dyn Found>))
        }));
    }

    fn answer_to(&self, question: &Question) -> Answer {
        let stored = |path: &str| self.objects.iter().find(|(key, _)| key.path() == path);
        let (result, found) = match question {
            Question::Outside(asked) => {
                let found = self.probes.iter().rev().find_map(|finds| finds(&*asked.probe));
                let found = found.unwrap_or_else(|| panic!("the scene has no answer to {asked:?}"));
                (found.clone().map(|_| Bytes::new()), found.ok())
            }
            Question::Read(path) if let Some((_, object)) = stored(path) => {
                (Ok(object.to_string().into()), None)
            }
            _ => ((self.answers)(question), None),
        };
        Answer { at: self.now, result, found }
    }

    pub fn plan(&mut self, controller: &dyn Controller, key: &Key) -> Plan {
        let (mut cache, changes) = (Cache::default(), &mut Changes::default());
        cache.explaining = true;
        cache.set_catalog(self.catalog(), changes);
        loop {
            let past = Past { failure: self.failure.as_ref(), memory: self.memory.as_deref(), futile: &[] };
            let planned = cache.plan(controller, key, self.now, past);
            assert!(!planned.panicked, "the planner panicked");
            assert_eq!(planned.reads.unreadable, None, "an object does not fit its view");
            if !planned.reads.incomplete
                && planned.reads.queries.is_empty()
                && planned.reads.missing.is_empty()
            {
                self.memory.clone_from(&planned.plan.memory);
                return planned.plan;
            }
            for (source, _) in &planned.reads.missing {
                let id = cache.open(source);
                if self.failing.contains(&source.kind) {
                    assert!(source.is_metadata(), "the plan waits for {}, which is failing", source.kind);
                    cache.store_mut(id).set_state(StoreState::Failing("the kind is failing".into()), changes);
                } else {
                    cache.store_mut(id).listed(self.list(source), changes);
                }
            }
            for query @ Query { question, .. } in &planned.reads.queries {
                cache.set_answer(Topic::of(query), self.answer_to(question), changes);
            }
        }
    }

    fn catalog(&self) -> Catalog {
        let resources = self.kinds.iter().map(|kind| Resource {
            kind: *kind,
            api_version: kind.api_version(),
            preferred: true,
            aggregated: false,
            verbs: "create delete deletecollection get list patch update watch"
                .split(' ')
                .map(Into::into)
                .collect(),
            subresources: vec!["status".into(), "scale".into()],
            aliases: Vec::new(),
        });
        Catalog::new(resources.collect(), self.unavailable.clone())
    }

    fn list(&self, source: &Source) -> Listing {
        let selected = |object: &Value| {
            source.field_selector.and_then(|selector| selector.split_once('=')).is_none_or(
                |(field, value)| {
                    object
                        .pointer(&format!("/{}", field.replace('.', "/")))
                        .is_some_and(|found| found == value)
                },
            )
        };
        let objects = self.objects.iter().filter(|(key, object)| key.kind == source.kind && selected(object));
        let decode =
            |object: &Value| source.decode(Encoding::Json, object.to_string().as_bytes()).expect("metadata");
        let labels: crate::Selector = source.label_selector.unwrap_or_default().parse().expect("a selector");
        let objects =
            objects.map(|(_, object)| decode(object)).filter(|it| labels.matches(&it.meta().labels));
        Listing { scope: Scope::all(), version: 1, objects: objects.collect() }
    }
}
