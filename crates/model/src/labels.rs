//! Labels, annotations and the selectors that match them.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Shared;

/// An immutable map of text, sorted by key. Equal maps share their memory.
#[derive(Clone, Default, PartialEq, Eq, Hash, JsonSchema)]
#[schemars(with = "BTreeMap<String, String>", description = "")]
pub struct StringMap(Shared<Vec<(String, String)>>);

impl StringMap {
    pub fn get(&self, key: &str) -> Option<&str> {
        let position = self.0.binary_search_by(|(candidate, _)| candidate.as_str().cmp(key)).ok()?;
        self.0.get(position).map(|(_, value)| value.as_str())
    }

    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    #[must_use]
    pub fn with(&self, key: &str, value: &str) -> Self {
        self.iter().chain([(key, value)]).collect()
    }

    #[must_use]
    pub fn without(&self, key: &str) -> Self {
        if self.contains(key) { self.iter().filter(|(kept, _)| *kept != key).collect() } else { self.clone() }
    }
}

/// The last value of a key wins.
impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for StringMap {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect::<BTreeMap<_, _>>().into()
    }
}

impl From<BTreeMap<String, String>> for StringMap {
    fn from(map: BTreeMap<String, String>) -> Self {
        let mut pairs = Vec::with_capacity(map.len());
        pairs.extend(map);
        Self(Shared::new(pairs))
    }
}

impl fmt::Debug for StringMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for StringMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for StringMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::or_default::<_, BTreeMap<String, String>>(deserializer).map(Self::from)
    }
}

/// A label selector. The empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub match_labels: StringMap,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// One expression of a label or node selector.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, prost::Message)]
#[serde(default)]
pub struct Requirement {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub operator: String,
    #[prost(string, repeated, tag = "3")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl Requirement {
    /// Whether the key's value, or its absence, meets this. An unknown operator matches nothing.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = value.is_some_and(|value| self.values.iter().any(|candidate| candidate == value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator.as_str() {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => order().is_some_and(|order| order.is_gt()),
            "Lt" => order().is_some_and(|order| order.is_lt()),
            _ => false,
        }
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &StringMap) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self
                .match_expressions
                .iter()
                .all(|requirement| requirement.accepts(labels.get(&requirement.key)))
    }

    /// For each requirement that lists values: its key, and the values of which a match has one.
    pub(crate) fn required_values(&self) -> impl Iterator<Item = (&str, Vec<&str>)> {
        let expressions = self.match_expressions.iter().filter(|requirement| requirement.operator == "In");
        let labels = self.match_labels.iter().map(|(key, value)| (key, vec![value]));
        labels.chain(
            expressions.map(|each| (each.key.as_str(), each.values.iter().map(String::as_str).collect())),
        )
    }
}

impl From<StringMap> for Selector {
    fn from(match_labels: StringMap) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }
}

/// The form that `kubectl -l` takes.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| (key, format!("{key}={value}")));
        let expressions = self.match_expressions.iter().map(|Requirement { key, operator, values }| {
            let mut values = values.clone();
            values.sort();
            let text = match operator.as_str() {
                "Exists" => key.clone(),
                "DoesNotExist" => format!("!{key}"),
                _ => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
            };
            (key.as_str(), text)
        });
        let mut terms: Vec<_> = labels.chain(expressions).collect();
        terms.sort_by_key(|(key, _)| *key);
        f.write_str(&terms.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(","))
    }
}
