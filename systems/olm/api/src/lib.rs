//! The kinds of `operators.coreos.com`, and the labels and annotations that tie them together.

mod catalog_source;
mod csv;
mod group;
mod install_plan;
pub mod marks;
mod operator;
mod subscription;

pub use catalog_source::*;
pub use csv::*;
use evenkeel_model::Stored;
pub use group::*;
pub use install_plan::*;
pub use operator::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use subscription::*;

pub const GROUP: &str = "operators.coreos.com";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

impl Reference {
    pub fn to(object: &dyn Stored) -> Self {
        let (kind, meta) = (object.kind(), object.meta());
        Self {
            api_version: kind.api_version(),
            kind: kind.name.to_owned(),
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    Manual,
    /// As upstream has it, whatever is not `Manual`.
    #[default]
    #[serde(other)]
    Automatic,
}
