//! Turns OpenAPI v3 schemas into CEL types, one field at a time, since schemas can be recursive.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use evenkeel_model::Kind;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::types::Type;

/// Lists and maps that are nested deeper than this hold anything.
const DEEPEST: u32 = 16;

/// The schemas of `request` and `namespaceObject`, which the server does not publish.
static BUILT_IN: LazyLock<Document> =
    LazyLock::new(|| serde_json::from_str(include_str!("built_in.json")).unwrap_or_default());

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Document {
    components: Components,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Components {
    schemas: BTreeMap<String, Schema>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    #[serde(rename = "type")]
    kind: String,
    format: String,
    #[serde(rename = "$ref")]
    reference: String,
    all_of: Vec<Schema>,
    items: Option<Box<Schema>>,
    properties: BTreeMap<String, Schema>,
    additional_properties: Option<Additional>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    is_embedded_resource: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<GroupVersionKind>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Additional {
    Values(Box<Schema>),
    Anything(IgnoredAny),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersionKind {
    group: String,
    version: String,
    kind: String,
}

/// An object with named fields.
#[derive(Clone)]
pub struct Record<'s> {
    pub name: String,
    schema: &'s Schema,
    document: &'s Document,
}

impl PartialEq for Record<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.schema, other.schema)
    }
}

pub fn built_in(name: &str) -> Type<'static> {
    let schema = BUILT_IN.components.schemas.get(name);
    schema.map_or(Type::Dyn, |schema| BUILT_IN.convert(schema, name.to_owned(), 0))
}

impl Document {
    pub fn type_of(&self, kind: Kind) -> Option<Type<'_>> {
        let is_it = |it: &GroupVersionKind| {
            (&*it.group, &*it.version, &*it.kind) == (kind.group, kind.version, kind.name)
        };
        let schema = self.components.schemas.values().find(|schema| schema.kinds.iter().any(is_it))?;
        Some(self.convert(schema, kind.name.to_owned(), 0))
    }

    fn convert<'s>(&'s self, schema: &'s Schema, name: String, depth: u32) -> Type<'s> {
        if depth > DEEPEST {
            return Type::Dyn;
        }
        // A reference that has a description of its own is wrapped in `allOf`.
        let mut references = [schema].into_iter().chain(&schema.all_of);
        if let Some(target) = references.find_map(|it| it.reference.strip_prefix("#/components/schemas/")) {
            return self
                .components
                .schemas
                .get(target)
                .map_or(Type::Dyn, |it| self.convert(it, name, depth + 1));
        }
        let inner = |schema, step| Box::new(self.convert(schema, format!("{name}.{step}"), depth + 1));
        match (schema.kind.as_str(), schema.format.as_str(), &schema.additional_properties) {
            (_, "int-or-string", _) => Type::Dyn,
            ("boolean", ..) => Type::Bool,
            ("integer", ..) => Type::Int,
            ("number", ..) => Type::Double,
            ("string", "byte", _) => Type::Bytes,
            ("string", "duration", _) => Type::Duration,
            ("string", "date" | "date-time", _) => Type::Timestamp,
            ("string", ..) => Type::String,
            ("array", ..) => {
                schema.items.as_deref().map_or(Type::Dyn, |items| Type::List(inner(items, "@idx")))
            }
            ("object", _, Some(Additional::Values(values))) => {
                Type::Map(Type::String.into(), inner(values, "@elem"))
            }
            ("object", _, None) if !schema.properties.is_empty() => {
                Type::Record(Record { name, schema, document: self })
            }
            _ => Type::Dyn,
        }
    }
}

impl<'s> Record<'s> {
    pub fn field(&self, field: &str) -> Option<Type<'s>> {
        let properties = &self.schema.properties;
        let is_open = self.schema.preserves_unknown_fields || self.schema.is_embedded_resource;
        match properties.get(field).or_else(|| properties.get(&unescape(field))) {
            Some(schema) => Some(self.document.convert(schema, format!("{}.{field}", self.name), 0)),
            None => is_open.then_some(Type::Dyn),
        }
    }
}

/// Undoes Kubernetes' spelling of property names that are no CEL identifiers. A keyword is
/// wrapped in pairs of underscores, like the names of the signs.
fn unescape(field: &str) -> String {
    let part = |(index, part)| match part {
        _ if index % 2 == 0 => part,
        "underscores" => "__",
        "dot" => ".",
        "dash" => "-",
        "slash" => "/",
        keyword => keyword,
    };
    field.split("__").enumerate().map(part).collect()
}
