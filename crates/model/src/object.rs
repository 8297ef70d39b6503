//! An object as the cache holds it: its metadata and a view of the fields that planners read.

use std::any::Any;
use std::fmt::Debug;
use std::ops::Deref;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{DecodeError, Key, Kind, Meta, OwnerReference, Source};

/// The fields of a kind that planners read, `metadata` aside.
///
/// Each view type gets a watch of its own, so a kind should have one view, or views whose
/// selectors differ.
pub trait View: DeserializeOwned + Debug + PartialEq + Send + Sync + 'static {
    const KIND: Kind;

    /// Limits the watch, as in `type=bootstrap.kubernetes.io/token`.
    const FIELD_SELECTOR: Option<&'static str> = None;

    /// Limits the watch, as in `!olm.copiedFrom`.
    const LABEL_SELECTOR: Option<&'static str> = None;

    /// Unset for a JSON kind whose objects are many and large, to keep nothing but the view.
    const KEEPS_TEXT: bool = true;

    /// Set for a busy kind, to watch it as protobuf and keep nothing but the view.
    #[allow(clippy::type_complexity)]
    const FROM_PROTOBUF: Option<fn(&[u8]) -> Result<Self, DecodeError>> = None;

    /// For a protobuf view that has lost nothing: the object as JSON, `metadata` aside. Without
    /// it, an update has to read the object first.
    fn whole(&self) -> Option<Value> {
        None
    }
}

/// Dereferences to its view.
#[derive(Debug)]
pub struct Object<T> {
    pub meta: Meta,
    pub view: T,
    pub(crate) json: Option<Box<str>>,
}

impl<T> Object<T> {
    /// The server's own text, less `managedFields`, unless the view is read from protobuf.
    pub fn json(&self) -> Option<&str> {
        self.json.as_deref()
    }

    /// Reads the server's text as another type, for parts too rarely needed to be in the view.
    pub fn read<'a, Part: Deserialize<'a>>(&'a self) -> Option<Part> {
        serde_json::from_str(self.json()?).ok()
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.view
    }
}

/// An object of any kind.
pub trait Stored: Any + Debug + Send + Sync {
    fn meta(&self) -> &Meta;

    fn source(&self) -> Source;

    /// The whole object, if the cache has it. Updates start from this.
    fn document(&self) -> Option<Value>;

    /// Whether no planner could tell `other` from this, but for its version.
    fn looks_like(&self, other: &dyn Stored) -> bool;

    fn kind(&self) -> Kind {
        self.source().kind
    }

    fn key(&self) -> Key {
        Key::new(self.kind(), &self.meta().namespace, &self.meta().name)
    }

    /// The reference that makes this object the controller of another.
    fn as_controller(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.kind().api_version(),
            kind: self.kind().name.to_owned(),
            name: self.meta().name.clone(),
            uid: self.meta().uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }
}

impl dyn Stored {
    pub fn downcast<T: View>(&self) -> Option<&Object<T>> {
        (self as &dyn Any).downcast_ref()
    }

    /// Why the object does not fit its view, if it does not.
    pub fn fault(&self) -> Option<&str> {
        (self as &dyn Any).downcast_ref::<MetadataOnly>()?.fault.as_deref()
    }
}

impl<T: View> Stored for Object<T> {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn source(&self) -> Source {
        Source::of::<T>()
    }

    fn document(&self) -> Option<Value> {
        if self.json.is_some() {
            return self.read();
        }
        let mut document = self.view.whole()?;
        let fields = document.as_object_mut()?;
        fields.insert("apiVersion".into(), T::KIND.api_version().into());
        fields.insert("kind".into(), T::KIND.name.into());
        fields.insert("metadata".into(), serde_json::to_value(&self.meta).ok()?);
        Some(document)
    }

    fn looks_like(&self, other: &dyn Stored) -> bool {
        self.json.is_none()
            && self.meta.same_but_for_version(other.meta())
            && other.downcast::<T>().is_some_and(|other| self.view == other.view)
    }
}

/// An object of a kind that is watched as metadata, or one that does not fit its view.
#[derive(Debug)]
pub(crate) struct MetadataOnly {
    pub meta: Meta,
    pub source: &'static Source,
    pub fault: Option<Box<str>>,
}

impl Stored for MetadataOnly {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn source(&self) -> Source {
        *self.source
    }

    fn document(&self) -> Option<Value> {
        None
    }

    fn looks_like(&self, other: &dyn Stored) -> bool {
        self.fault.is_none() && other.fault().is_none() && self.meta.same_but_for_version(other.meta())
    }
}

/// For `#[serde(deserialize_with)]` on a field that Go writes as `null` when it is empty.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::<T>::deserialize(from).map(Option::unwrap_or_default)
}
