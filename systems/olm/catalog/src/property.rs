//! What a bundle says of itself: its package, the APIs that it provides, and what it requires.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Requirement, Version};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Api {
    pub group: String,
    pub kind: String,
    pub version: String,
}

/// As `olm.providedAPIs` spells it.
impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.kind, self.version, self.group)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Property {
    #[serde(rename = "type")]
    pub kind: String,
    pub value: Value,
}

impl Property {
    pub fn new(kind: &str, value: impl Serialize) -> Self {
        Self { kind: kind.to_owned(), value: json!(value) }
    }

    pub fn package(name: &str, version: &str) -> Self {
        Self::new("olm.package", json!({"packageName": name, "version": version}))
    }

    /// Reads the annotation `operatorframework.io/properties`.
    pub fn from_annotation(text: &str) -> Result<Vec<Self>, String> {
        #[derive(Deserialize)]
        struct Annotation {
            #[serde(default, deserialize_with = "evenkeel_model::or_default")]
            properties: Vec<Property>,
        }
        let parsed = serde_json::from_str::<Annotation>(text);
        parsed.map(|it| it.properties).map_err(|error| format!("its properties are not valid: {error}"))
    }

    /// Those that a CSV's own lists of APIs imply.
    pub fn implied_by(csv_spec: &Value) -> Vec<Self> {
        let listed = |side, kind| apis_of(csv_spec, side).into_iter().map(move |api| Self::new(kind, api));
        listed("owned", "olm.gvk").chain(listed("required", "olm.gvk.required")).collect()
    }
}

/// The APIs that a CSV's spec lists as `owned` or `required`.
pub fn apis_of(csv_spec: &Value, side: &str) -> Vec<Api> {
    let listed = |field: &str| csv_spec[field][side].as_array().into_iter().flatten();
    let defined = listed("customresourcedefinitions").filter_map(|it| {
        let group = it["name"].as_str()?.split_once('.')?.1.to_owned();
        Some(Api { group, ..Api::deserialize(it).ok()? })
    });
    defined.chain(listed("apiservicedefinitions").filter_map(|it| Api::deserialize(it).ok())).collect()
}

/// A bundle in a catalog, or a CSV in a cluster, as the resolver sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Operator {
    pub name: String,
    /// Empty for a CSV that came from no package.
    pub package: String,
    pub version: Version,
    pub provides: Vec<Api>,
    pub labels: Vec<String>,
    pub requires: Vec<Requirement>,
    /// Why it must not be installed.
    pub fault: Option<String>,
    /// The value of the annotation `operatorframework.io/properties`.
    pub properties: Box<str>,
}

impl Operator {
    /// A requirement that cannot be read is a fault of this operator, and harms no other.
    pub fn new(name: &str, properties: &[Property]) -> Self {
        let text = json!({"properties": properties}).to_string().into();
        let mut operator = Self { name: name.to_owned(), properties: text, ..Self::default() };
        for property in properties {
            if let Err(fault) = operator.learn(property) {
                operator.fault = Some(fault);
            }
        }
        operator.provides.sort();
        operator.provides.dedup();
        operator
    }

    fn learn(&mut self, Property { kind, value }: &Property) -> Result<(), String> {
        let text = |field: &str| value[field].as_str().unwrap_or_default();
        match kind.as_str() {
            "olm.package" => {
                text("packageName").clone_into(&mut self.package);
                if !text("version").is_empty() {
                    self.version = text("version").parse()?;
                }
            }
            "olm.gvk" => self.provides.push(api(value)?),
            "olm.label" => self.labels.push(text("label").to_owned()),
            "olm.deprecated" => return Err("it is withdrawn (olm.deprecated)".to_owned()),
            "olm.package.required" => self.requires.push(Requirement::package(value)?),
            "olm.gvk.required" => self.requires.push(Requirement::Api(api(value)?)),
            "olm.label.required" => self.requires.push(Requirement::Label(text("label").to_owned())),
            "olm.constraint" => self.requires.push(Requirement::constraint(value)?),
            _ => {}
        }
        Ok(())
    }
}

pub(crate) fn api(value: &Value) -> Result<Api, String> {
    Api::deserialize(value).map_err(|_| "it names an API in a form that is not valid".to_owned())
}
