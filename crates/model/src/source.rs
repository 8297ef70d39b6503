//! What one watch asks for, and how its bytes become objects.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use internment::Intern;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::object::MetadataOnly;
use crate::{Kind, Meta, Object, Stored, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Json,
    Protobuf,
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// Gives the position alone: serde's message may quote a Secret's value.
    #[error("unexpected JSON at byte {}", .0.column())]
    Json(serde_json::Error),
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error("the server answered in an encoding that was not asked for")]
    Encoding,
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error)
    }
}

type Decoded = Result<Arc<dyn Stored>, DecodeError>;

/// A kind with the view in which it is cached.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub kind: Kind,
    pub field_selector: Option<&'static str>,
    pub label_selector: Option<&'static str>,
    pub encoding: Encoding,
    view: Option<TypeId>,
    decode: fn(&Source, Encoding, &[u8]) -> Decoded,
}

impl Source {
    pub fn of<T: View>() -> Self {
        Self {
            kind: T::KIND,
            field_selector: T::FIELD_SELECTOR,
            label_selector: T::LABEL_SELECTOR,
            encoding: if T::FROM_PROTOBUF.is_some() { Encoding::Protobuf } else { Encoding::Json },
            view: Some(TypeId::of::<T>()),
            decode: decode_view::<T>,
        }
    }

    pub fn metadata(kind: Kind) -> Self {
        Self {
            kind,
            field_selector: None,
            label_selector: None,
            encoding: Encoding::Protobuf,
            view: None,
            decode: |source, encoding, bytes| decode_metadata(source, encoding, bytes, None),
        }
    }

    pub fn is_metadata(&self) -> bool {
        self.view.is_none()
    }

    /// An object that does not fit its view is kept as metadata, so that it never seems absent.
    pub fn decode(&self, encoding: Encoding, bytes: &[u8]) -> Decoded {
        (self.decode)(self, encoding, bytes)
            .or_else(|fault| decode_metadata(self, encoding, bytes, Some(fault.to_string().into())))
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.view == other.view && self.kind.is_exactly(other.kind)
    }
}

impl Eq for Source {}

impl Hash for Source {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.view {
            Some(view) => view.hash(state),
            None => self.kind.hash(state),
        }
    }
}

fn decode_view<T: View>(source: &Source, encoding: Encoding, bytes: &[u8]) -> Decoded {
    Ok(Arc::new(match encoding {
        Encoding::Protobuf => {
            let decode = T::FROM_PROTOBUF.ok_or(DecodeError::Encoding)?;
            Object { meta: Meta::from_protobuf(bytes)?, view: decode(bytes)?, json: None }
        }
        Encoding::Json => {
            let (meta, json) = without_managed_fields(source.kind, bytes)?;
            Object::<T> { meta, view: serde_json::from_str(&json)?, json: T::KEEPS_TEXT.then_some(json) }
        }
    }))
}

fn decode_metadata(source: &Source, encoding: Encoding, bytes: &[u8], fault: Option<Box<str>>) -> Decoded {
    #[derive(Deserialize)]
    struct Head {
        metadata: Meta,
    }
    let mut meta = match encoding {
        Encoding::Protobuf => Meta::from_protobuf(bytes)?,
        Encoding::Json => serde_json::from_slice::<Head>(bytes)?.metadata,
    };
    // It holds a whole copy of the object, a Secret's values included.
    meta.annotations = meta.annotations.without("kubectl.kubernetes.io/last-applied-configuration");
    Ok(Arc::new(MetadataOnly { meta, source: Intern::new(*source).as_ref(), fault }))
}

/// Also restores `apiVersion` and `kind`, which the items of a list lack.
fn without_managed_fields(kind: Kind, bytes: &[u8]) -> Result<(Meta, Box<str>), serde_json::Error> {
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(bytes)?;
    let mut metadata: BTreeMap<&str, &RawValue> =
        serde_json::from_str(fields.get("metadata").map_or("{}", |raw| raw.get()))?;
    metadata.remove("managedFields");
    let (metadata, api_version, name) =
        (to_raw_value(&metadata)?, to_raw_value(&kind.api_version())?, to_raw_value(kind.name)?);
    fields.extend([
        ("metadata".into(), &*metadata),
        ("apiVersion".into(), &api_version),
        ("kind".into(), &name),
    ]);
    Ok((serde_json::from_str(metadata.get())?, serde_json::to_string(&fields)?.as_str().into()))
}
