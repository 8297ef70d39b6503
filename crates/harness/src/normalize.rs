//! Replaces what must differ between two clusters with placeholders that keep its meaning.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::objects::{items, name_of, text};

const RANDOM_SUFFIX_LENGTH: usize = 5;
const UID_SHAPE: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
const TOKEN_VOLUME_PREFIX: &str = "kube-api-access-";
const ALLOCATED: [&str; 4] = ["resourceVersion", "nodePort", "healthCheckNodePort", "containerID"];
const SETS: [&str; 10] = [
    "active",
    "addresses",
    "conditions",
    "endpoints",
    "finalizers",
    "notReadyAddresses",
    "ownerReferences",
    "ports",
    "subsets",
    "volumesAttached",
];

#[derive(Clone, Default)]
pub(crate) struct Normalizer {
    /// Replacements for whole strings.
    strings: HashMap<String, String>,
    /// Replacements for runs of letters and digits within strings.
    words: HashMap<String, String>,
    uids: HashMap<String, String>,
    /// Before 1.34 upstream hashed another form of a StatefulSet's template.
    pub hide_statefulset_hashes: bool,
}

impl Normalizer {
    pub fn replace(&mut self, string: &str, placeholder: &str) {
        if !string.is_empty() {
            self.strings.entry(string.into()).or_insert_with(|| placeholder.into());
        }
    }

    pub fn learn<'a>(&mut self, objects: impl Iterator<Item = &'a Value> + Clone) {
        objects.clone().for_each(|object| self.learn_words(object));
        for object in objects {
            let identity = format!("{} {}", text(&object["kind"]), self.with_words_replaced(name_of(object)));
            self.uids.insert(text(&object["metadata"]["uid"]).into(), format!("<uid of {identity}>"));
            for host in items(&object["status"]["hostIPs"]) {
                self.replace(text(&host["ip"]), "<node address>");
            }
            let of_pod = items(&object["status"]["podIPs"]).iter().map(|entry| &entry["ip"]);
            for address in of_pod.chain(items(&object["spec"]["clusterIPs"])).map(text) {
                if let Ok(parsed) = address.parse::<std::net::IpAddr>() {
                    let family = if parsed.is_ipv4() { "IPv4" } else { "IPv6" };
                    self.replace(address, &format!("<{family} of {identity}>"));
                }
            }
        }
    }

    fn learn_words(&mut self, object: &Value) {
        let metadata = &object["metadata"];
        let labels = &metadata["labels"];
        let (name, prefix) = (name_of(object), text(&metadata["generateName"]));
        // The server cuts a long prefix short.
        let stem = name.get(..name.len().saturating_sub(RANDOM_SUFFIX_LENGTH)).unwrap_or_default();
        if !prefix.is_empty() && (stem == prefix || name.len() == 63 && prefix.starts_with(stem)) {
            self.learn_random_suffix(name);
        }
        for volume in items(&object["spec"]["volumes"]).iter().map(|volume| text(&volume["name"])) {
            if volume.starts_with(TOKEN_VOLUME_PREFIX) {
                self.learn_random_suffix(volume);
            }
        }
        let mut learn_hash = |label: &str, revision: &str| {
            if let Some(hash) = labels[label].as_str() {
                self.words.insert(hash.into(), format!("<hash{revision}>"));
            }
        };
        if object["kind"] == "ReplicaSet" {
            learn_hash(
                "pod-template-hash",
                text(&metadata["annotations"]["deployment.kubernetes.io/revision"]),
            );
        } else if object["kind"] == "ControllerRevision" {
            learn_hash("controller-revision-hash", &object["revision"].to_string());
            if self.hide_statefulset_hashes {
                learn_hash("controller.kubernetes.io/hash", &object["revision"].to_string());
            }
        } else if let Some(hash) = labels["pod-template-hash"].as_str() {
            self.words.entry(hash.into()).or_insert_with(|| "<hash>".into());
        }
    }

    fn learn_random_suffix(&mut self, name: &str) {
        let word = name.rsplit(['-', '.']).next().unwrap_or(name);
        if let Some(kept) = word.len().checked_sub(RANDOM_SUFFIX_LENGTH) {
            self.words.insert(word.into(), format!("{}*", &word[..kept]));
        }
    }

    pub fn normalize(&self, object: &mut Value) {
        let Some(metadata) = object["metadata"].as_object_mut() else { return };
        metadata.remove("managedFields");
        metadata.remove("resourceVersion");
        let generation = metadata.remove("generation").unwrap_or_default();
        self.walk(object, "", &generation);
    }

    fn walk(&self, value: &mut Value, key: &str, generation: &Value) {
        match value {
            _ if ALLOCATED.contains(&key) => *value = "<allocated>".into(),
            _ if key == "observedGeneration" => {
                *value = if value == generation { "<current>" } else { "<earlier>" }.into();
            }
            Value::String(string) => *string = self.placeholder_for(string),
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.walk(item, "", generation));
                if SETS.contains(&key) {
                    items.sort_by_cached_key(|item| (item["type"].to_string(), item.to_string()));
                }
            }
            Value::Object(fields) => {
                for (key, mut field) in std::mem::take(fields) {
                    if !field.is_null() {
                        self.walk(&mut field, &key, generation);
                        fields.insert(self.with_words_replaced(&key), field);
                    }
                }
            }
            _ => {}
        }
    }

    fn placeholder_for(&self, string: &str) -> String {
        if let Some(placeholder) = self.strings.get(string) {
            placeholder.clone()
        } else if string.parse::<Timestamp>().is_ok() {
            "<time>".into()
        } else {
            self.with_words_replaced(string)
        }
    }

    fn with_words_replaced(&self, mut rest: &str) -> String {
        let mut replaced = String::new();
        while let Some(first) = rest.chars().next() {
            let length = if starts_with_uid(rest) {
                replaced += self.uids.get(&rest[..UID_SHAPE.len()]).map_or("<uid>", String::as_str);
                UID_SHAPE.len()
            } else {
                let end = rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len());
                let word = &rest[..end.max(first.len_utf8())];
                replaced += self.words.get(word).map_or(word, String::as_str);
                word.len()
            };
            rest = &rest[length..];
        }
        replaced
    }
}

fn starts_with_uid(string: &str) -> bool {
    let fits =
        |(&shape, byte): (&u8, u8)| if shape == b'-' { byte == b'-' } else { byte.is_ascii_hexdigit() };
    string.len() >= UID_SHAPE.len() && UID_SHAPE.iter().zip(string.bytes()).all(fits)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn normalized(mut objects: Vec<Value>) -> Vec<Value> {
        let mut normalizer = Normalizer::default();
        normalizer.learn(objects.iter());
        objects.iter_mut().for_each(|object| normalizer.normalize(object));
        objects
    }

    #[test]
    fn placeholders_keep_what_refers_to_what() {
        let uid = "0a1b2c3d-0000-4000-8000-0123456789ab";
        let objects = normalized(vec![
            json!({"kind": "ReplicaSet", "status": {"observedGeneration": 3}, "metadata": {
                "name": "web-5d8f", "uid": uid, "generation": 4, "labels": {"pod-template-hash": "5d8f"},
                "annotations": {"deployment.kubernetes.io/revision": "2"}}}),
            json!({"kind": "Pod", "status": {"podIPs": [{"ip": "10.0.0.7"}], "startTime": "2025-01-01T00:00:00Z"},
                "metadata": {"name": "web-5d8f-x7k2p", "generateName": "web-5d8f-", "ownerReferences": [{"uid": uid}]}}),
        ]);
        assert_eq!(objects[0]["status"]["observedGeneration"], "<earlier>");
        assert_eq!(objects[1]["metadata"]["name"], "web-<hash2>-*");
        assert_eq!(objects[1]["metadata"]["ownerReferences"][0]["uid"], "<uid of ReplicaSet web-<hash2>>");
        let status = json!({"podIPs": [{"ip": "<IPv4 of Pod web-<hash2>-*>"}], "startTime": "<time>"});
        assert_eq!(objects[1]["status"], status);
    }

    #[test]
    fn what_a_user_or_a_rule_chose_is_kept() {
        let chosen = vec![json!({
            "kind": "Pod", "metadata": {"name": "db-0", "generateName": "db-"},
            "spec": {"args": ["b", "a", "192.0.2.1", "größe"]},
        })];
        assert_eq!(normalized(chosen.clone()), chosen);
    }
}
