//! One workload among objects in memory, on which its plans are carried out.

use std::collections::BTreeMap;

use evenkeel_kube_api::node::Node;
use evenkeel_kube_api::pod::Pod;
use evenkeel_model::{Action, Controller, Key, Kind, Plan, Scene, View, Wait, Write};
use serde_json::{Value, json};

use crate::daemon_set::{DaemonSet, DaemonSets};
use crate::history::ControllerRevision;
use crate::stateful_set::{StatefulSet, StatefulSets};

pub const NOTHING: [&str; 0] = [];

pub fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// The part of a spec that sets the image. Pods of the image `bad` never become ready.
pub fn running(image: &str) -> Value {
    json!({"template": {"spec": {"containers": [{"name": "app", "image": image}]}}})
}

pub fn image_of(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"].as_str().unwrap()
}

pub fn is_stopping(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

pub fn is_serving(pod: &Value) -> bool {
    pod["status"]["conditions"][0]["status"] == "True" && !is_stopping(pod)
}

pub fn node_of(pod: &Value) -> &str {
    let terms = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    terms["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str().unwrap_or("any")
}

pub struct Stage {
    pub scene: Scene,
    pub controller: Box<dyn Controller>,
    /// The workload, which is named `db`.
    pub key: Key,
    pub objects: BTreeMap<Key, Value>,
    created: usize,
}

impl Stage {
    pub fn stateful_set(replicas: usize, spec: Value) -> Self {
        let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 0}});
        let usual = json!({"replicas": replicas, "serviceName": "dbs", "updateStrategy": strategy});
        let controller = StatefulSets { honours_max_unavailable: false };
        Self::new(StatefulSet::KIND, Box::new(controller), merged(usual, spec))
    }

    /// On the nodes `n0` and up.
    pub fn daemon_set(nodes: usize, spec: Value) -> Self {
        let strategy =
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}});
        let spec = merged(json!({"updateStrategy": strategy}), spec);
        let mut stage = Self::new(DaemonSet::KIND, Box::new(DaemonSets { projects: None }), spec);
        for number in 0..nodes {
            stage.create(Node::KIND, json!({"metadata": {"name": format!("n{number}")}}));
        }
        stage
    }

    fn new(kind: Kind, controller: Box<dyn Controller>, spec: Value) -> Self {
        let mut scene = Scene::default();
        scene.answer(|_| Ok(r#"{"items": []}"#.into()));
        let key = Key::new(kind, "default", "db");
        let mut stage = Self { scene, controller, key, objects: BTreeMap::new(), created: 0 };
        let labels = json!({"app": "db"});
        let usual =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        let spec = merged(merged(usual, running("1")), spec);
        stage.create(kind, json!({"metadata": {"name": "db"}, "spec": spec}));
        stage
    }

    pub fn create(&mut self, kind: Kind, object: Value) -> Key {
        self.created += 1;
        let uid = format!("uid-{}", self.created);
        let born = json!({"metadata": {"uid": uid, "generation": 1, "creationTimestamp": self.scene.now}});
        self.store(kind, merged(object, born))
    }

    fn store(&mut self, kind: Kind, object: Value) -> Key {
        let key = self.scene.put_kind(kind, object.clone());
        self.objects.insert(key.clone(), object);
        key
    }

    pub fn key_of<T: View>(name: &str) -> Key {
        Key::of::<T>("default", name)
    }

    pub fn get<T: View>(&self, name: &str) -> &Value {
        &self.objects[&Self::key_of::<T>(name)]
    }

    pub fn all<T: View>(&self) -> Vec<&Value> {
        self.objects.iter().filter(|(key, _)| key.kind == T::KIND).map(|(_, object)| object).collect()
    }

    pub fn names<T: View>(&self, wanted: impl Fn(&Value) -> bool) -> Vec<String> {
        let found = self.all::<T>().into_iter().filter(|object| wanted(object));
        found.map(|object| object["metadata"]["name"].as_str().unwrap().into()).collect()
    }

    pub fn change<T: View>(&mut self, name: &str, patch: Value) {
        self.change_at(&Self::key_of::<T>(name), patch);
    }

    pub fn change_at(&mut self, key: &Key, patch: Value) {
        self.store(key.kind, merged(self.objects[key].clone(), patch));
    }

    pub fn remove<T: View>(&mut self, name: &str) {
        self.remove_at(&Self::key_of::<T>(name));
    }

    fn remove_at(&mut self, key: &Key) {
        self.objects.remove(key);
        self.scene.remove(key);
    }

    pub fn change_spec(&mut self, spec: Value) {
        let generation = self.objects[&self.key]["metadata"]["generation"].as_i64().unwrap() + 1;
        self.change_at(&self.key.clone(), json!({"metadata": {"generation": generation}, "spec": spec}));
    }

    pub fn status(&self) -> &Value {
        &self.objects[&self.key]["status"]
    }

    /// The image and number of each revision, by number.
    pub fn history(&self) -> Vec<(&str, i64)> {
        let revisions = self.all::<ControllerRevision>().into_iter();
        let mut history: Vec<_> = revisions
            .map(|it| (image_of(&it["data"]["spec"]["template"]), it["revision"].as_i64().unwrap()))
            .collect();
        history.sort_by_key(|(_, number)| *number);
        history
    }

    pub fn images(&self) -> Vec<&str> {
        self.all::<Pod>().into_iter().map(image_of).collect()
    }

    pub fn pass(&mut self, seconds: i64) {
        self.scene.now = self.scene.now.plus_seconds(seconds);
    }

    pub fn plan(&mut self) -> Plan {
        self.scene.plan(&*self.controller, &self.key)
    }

    /// The reason of each cause, or the name of each object waited for.
    pub fn waits(&mut self) -> Vec<String> {
        let summary = |wait| match wait {
            Wait::For { object, .. } => object.name.to_string(),
            Wait::Cause { reason, .. } => reason.to_owned(),
        };
        self.plan().waits.into_iter().map(summary).collect()
    }

    /// Carries plans out until there is none, and lists what they did to anything but revisions
    /// and the status. No pod starts or stops. A daemon pod goes by the name of its node.
    pub fn reconcile(&mut self) -> Vec<String> {
        let mut deeds = Vec::new();
        for _ in 0..20 {
            let plan = self.plan();
            if plan.is_quiet() {
                return deeds;
            }
            for write in if plan.actions.is_empty() { plan.reports } else { plan.actions } {
                let key = self.land(&write);
                if key != self.key && key.kind != ControllerRevision::KIND {
                    let is_daemon = self.key.kind == DaemonSet::KIND;
                    let name = if is_daemon { node_of(&self.objects[&key]) } else { key.name.as_str() };
                    deeds.push(format!("{} {name}", write.verb()));
                }
            }
        }
        panic!("the plans never end: {:?}", self.plan());
    }

    fn land(&mut self, write: &Write) -> Key {
        let key = &write.target;
        match &write.action {
            Action::Create { body, generated } => {
                let suffix = if *generated { self.created.to_string() } else { String::new() };
                assert!(*generated || !self.objects.contains_key(key), "{key} exists");
                let mut object =
                    merged(body.clone(), json!({"metadata": {"name": format!("{}{suffix}", key.name)}}));
                if key.kind == Pod::KIND {
                    object["status"] = json!({"phase": "Pending"});
                }
                return self.create(key.kind, object);
            }
            Action::Delete { .. } if key.kind == Pod::KIND => {
                self.change_at(key, json!({"metadata": {"deletionTimestamp": self.scene.now}}));
            }
            Action::Delete { .. } => self.remove_at(key),
            _ => self.change_at(key, write.body().clone()),
        }
        key.clone()
    }

    pub fn set_pod(&mut self, name: &str, phase: &str, is_ready: bool) {
        let truth = if is_ready { "True" } else { "False" };
        let ready = json!({"type": "Ready", "status": truth, "lastTransitionTime": self.scene.now});
        let spec = json!({"nodeName": node_of(self.get::<Pod>(name))});
        self.change::<Pod>(name, json!({"spec": spec, "status": {"phase": phase, "conditions": [ready]}}));
    }

    /// The pods that a kubelet would start or remove.
    pub fn movable_pods(&self) -> Vec<String> {
        self.names::<Pod>(|pod| is_stopping(pod) || pod["status"]["phase"] == "Pending")
    }

    pub fn move_pod(&mut self, name: &str) {
        match self.get::<Pod>(name) {
            pod if is_stopping(pod) => self.remove::<Pod>(name),
            pod => self.set_pod(name, "Running", image_of(pod) != "bad"),
        }
    }

    /// Lets pods start and stop until nothing moves. Gives each round's deeds as one line.
    pub fn settle(&mut self) -> Vec<String> {
        let mut rounds = Vec::new();
        loop {
            rounds.extend(Some(self.reconcile().join(", ")).filter(|round| !round.is_empty()));
            assert!(rounds.len() < 100, "{rounds:?}");
            let movable = self.movable_pods();
            if movable.is_empty() {
                return rounds;
            }
            movable.iter().for_each(|pod| self.move_pod(pod));
        }
    }

    pub fn settled(mut self) -> Self {
        self.settle();
        self
    }

    pub fn settle_with(&mut self, spec: Value) -> Vec<String> {
        self.change_spec(spec);
        self.settle()
    }
}
