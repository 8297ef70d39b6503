//! Carries plans out on objects in memory, one write at a time, so that tests can interleave them.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use evenkeel_kube_api::flags::Gates;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Action, Key, Kind, Plan, Scene, View, Wait, Write};
use serde_json::{Value, json};

use crate::Features;
use crate::deployment::{Deployment, Deployments};
use crate::replica_set::{ReplicaSet, Replicator};

pub fn features() -> Features {
    Features::from(&Gates::default())
}

pub fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// A Deployment or a ReplicaSet named `web`.
pub fn workload(replicas: i64) -> Value {
    json!({"metadata": {"name": "web"}, "spec": {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "app", "image": "1"}]}},
    }})
}

/// The reason of each cause, or the name of each object waited for.
pub fn waits(plan: &Plan) -> Vec<&str> {
    let summaries = plan.waits.iter().map(|wait| match wait {
        Wait::For { object, .. } => object.name.as_str(),
        Wait::Cause { reason, .. } => reason,
    });
    summaries.collect()
}

#[derive(Default)]
pub struct Simulation {
    pub scene: Scene,
    pub objects: BTreeMap<Key, Value>,
    /// Every write that has landed.
    pub log: Vec<Write>,
    /// Changes an object as it is written.
    pub admission: Option<fn(&Write, &mut Value)>,
    memories: BTreeMap<Key, Arc<dyn Any + Send + Sync>>,
    /// For each key, its unsent writes with the version of the object that each was planned against.
    in_flight: BTreeMap<Key, VecDeque<(Write, Value)>>,
    version: u64,
}

impl Simulation {
    pub fn create(&mut self, kind: Kind, object: Value) -> Key {
        let uid = format!("uid-{}", self.version);
        let born = json!({"metadata": {"uid": uid, "generation": 1, "creationTimestamp": self.scene.now}});
        self.store(kind, merged(object, born))
    }

    pub fn change(&mut self, key: &Key, patch: Value) {
        self.replace(key, merged(self.objects[key].clone(), patch));
    }

    fn replace(&mut self, key: &Key, mut object: Value) {
        if object["spec"] != self.objects[key]["spec"] {
            object["metadata"]["generation"] = json!(object["metadata"]["generation"].as_i64().unwrap() + 1);
        }
        self.store(key.kind, object);
    }

    fn store(&mut self, kind: Kind, mut object: Value) -> Key {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let key = self.scene.put_kind(kind, object.clone());
        self.objects.insert(key.clone(), object);
        key
    }

    pub fn remove(&mut self, key: &Key) {
        self.objects.remove(key);
        self.scene.remove(key);
    }

    pub fn keys<T: View>(&self, wanted: impl Fn(&Value) -> bool) -> Vec<Key> {
        let found = self.objects.iter().filter(|(key, object)| key.kind == T::KIND && wanted(object));
        found.map(|(key, _)| key.clone()).collect()
    }

    pub fn pass(&mut self, seconds: i64) {
        self.scene.now = self.scene.now.plus_seconds(seconds);
    }

    pub fn restart(&mut self) {
        self.memories.clear();
    }

    pub fn plan(&mut self, key: &Key) -> Plan {
        self.scene.memory = self.memories.remove(key);
        let plan = if key.kind == Deployment::KIND {
            self.scene.plan(&Deployments { features: features() }, key)
        } else {
            self.scene.plan(&Replicator::of_replica_sets(features()), key)
        };
        self.memories.extend(plan.memory.clone().map(|memory| (key.clone(), memory)));
        plan
    }

    pub fn planned_keys(&self) -> Vec<Key> {
        [self.keys::<Deployment>(|_| true), self.keys::<ReplicaSet>(|_| true)].concat()
    }

    /// Sends the key's next write, or else plans it. Answers whether it had or has anything to do.
    pub fn step(&mut self, key: &Key) -> bool {
        if let Some((write, version)) = self.in_flight.get_mut(key).and_then(VecDeque::pop_front) {
            if write.pins_version && version != self.version_of(&write.target) {
                self.in_flight.remove(key);
            } else {
                self.land(write);
            }
            return true;
        }
        let plan = self.plan(key);
        let writes = if plan.actions.is_empty() { plan.reports } else { plan.actions };
        let copies = writes.iter().flat_map(|write| std::iter::repeat_n(write, write.count as usize));
        let queue = copies.map(|write| (write.clone(), self.version_of(&write.target))).collect();
        self.in_flight.insert(key.clone(), queue);
        !writes.is_empty()
    }

    fn version_of(&self, key: &Key) -> Value {
        self.objects.get(key).map_or(Value::Null, |object| object["metadata"]["resourceVersion"].clone())
    }

    fn land(&mut self, write: Write) {
        let (key, admit) = (&write.target, self.admission.unwrap_or(|_, _| {}));
        match &write.action {
            Action::Create { body, generated } => {
                let name =
                    if *generated { format!("{}{}", key.name, self.version) } else { key.name.clone() };
                let mut object = merged(body.clone(), json!({"metadata": {"name": name}}));
                admit(&write, &mut object);
                self.create(key.kind, object);
            }
            Action::Delete { .. } if key.kind == Pod::KIND && self.objects.contains_key(key) => {
                self.change(key, json!({"metadata": {"deletionTimestamp": self.scene.now}}));
            }
            Action::Delete { .. } => self.remove(key),
            _ => {
                let mut object = merged(self.objects[key].clone(), write.body().clone());
                admit(&write, &mut object);
                self.replace(key, object);
            }
        }
        self.log.push(write);
    }

    pub fn make_ready(&mut self, pod: &Key) {
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": self.scene.now});
        self.change(
            pod,
            json!({"spec": {"nodeName": "a"}, "status": {"phase": "Running", "conditions": [ready]}}),
        );
    }

    /// Runs the controllers until they have nothing to do. No pod starts or stops.
    pub fn reconcile(&mut self) {
        for _ in 0..50 {
            let mut busy = false;
            for key in self.planned_keys() {
                while self.objects.contains_key(&key) && self.step(&key) {
                    busy = true;
                    assert!(self.log.len() < 2000, "the writes never end: {:?}", self.log.last());
                }
            }
            if !busy {
                return;
            }
        }
        panic!("the controllers never settle");
    }

    /// Also lets pods stop, and start unless their image is `bad`.
    pub fn settle(&mut self) {
        loop {
            self.reconcile();
            let (stopping, starting) = (self.keys::<Pod>(is_stopping), self.keys::<Pod>(can_start));
            starting.iter().for_each(|pod| self.make_ready(pod));
            stopping.iter().for_each(|pod| self.remove(pod));
            if stopping.is_empty() && starting.is_empty() {
                return;
            }
        }
    }
}

pub fn is_stopping(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

pub fn can_start(pod: &Value) -> bool {
    pod["status"].is_null() && pod["spec"]["containers"][0]["image"] != "bad"
}
