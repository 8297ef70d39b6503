//! One object or `Status` from the server, in either encoding.

use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use evenkeel_model::{Cause, Encoding, Refusal, Source, Stored};
use prost::Message;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub(crate) const PROTOBUF_MAGIC: &[u8] = b"k8s\0";

pub struct Reply {
    pub encoding: Encoding,
    pub bytes: Bytes,
    /// What the server warned of, such as a deprecated field.
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        serde_json::from_slice(&self.bytes).map_err(|error| garbled(evenkeel_model::DecodeError::from(error)))
    }

    pub fn object(&self, source: &Source) -> Result<Arc<dyn Stored>, Refusal> {
        match self.encoding {
            Encoding::Json => source.decode(Encoding::Json, &self.bytes),
            Encoding::Protobuf => source.decode(Encoding::Protobuf, &self.envelope()?.raw),
        }
        .map_err(garbled)
    }

    /// Whether this is a `Status` in place of an object, as after most deletes.
    pub fn is_status(&self) -> bool {
        let type_meta = match self.encoding {
            Encoding::Json => self.json::<TypeMeta>(),
            Encoding::Protobuf => self.envelope().map(|envelope| envelope.type_meta),
        };
        type_meta.is_ok_and(|it| it.kind == "Status" && !it.api_version.contains('/'))
    }

    pub(crate) fn status(&self) -> Option<Refusal> {
        let status: Status = match self.encoding {
            Encoding::Json => self.json().ok()?,
            Encoding::Protobuf => Status::decode(self.envelope().ok()?.raw).ok()?,
        };
        Some(Refusal {
            code: status.code.try_into().unwrap_or(0),
            reason: status.reason,
            message: status.message,
            causes: status.details.causes,
            retry_after_seconds: status
                .details
                .retry_after_seconds
                .try_into()
                .ok()
                .filter(|seconds| *seconds > 0),
        })
    }

    fn envelope(&self) -> Result<Envelope, Refusal> {
        if !self.bytes.starts_with(PROTOBUF_MAGIC) {
            return Err(garbled("it is not Kubernetes protobuf"));
        }
        Envelope::decode(self.bytes.slice(PROTOBUF_MAGIC.len()..)).map_err(garbled)
    }
}

/// A proxy in the way may answer with something other than a `Status`.
pub(crate) fn refusal(code: http::StatusCode, reply: &Reply) -> Refusal {
    let mut refusal = reply.status().unwrap_or_default();
    refusal.code = code.as_u16();
    if code == http::StatusCode::UNAUTHORIZED {
        refusal.message = "the API server does not accept our credentials (401 Unauthorized)".to_owned();
    } else if refusal.message.is_empty() {
        refusal.message = format!("the API server answered {code}");
    }
    refusal
}

pub(crate) fn garbled(why: impl Display) -> Refusal {
    Refusal::new(0, "Garbled", format!("cannot read the API server's answer: {why}"))
}

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = "1")]
    type_meta: TypeMeta,
    #[prost(bytes = "bytes", tag = "2")]
    raw: Bytes,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct TypeMeta {
    #[prost(string, tag = "1")]
    api_version: String,
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Deserialize, Message)]
#[serde(default)]
struct Status {
    #[prost(string, tag = "3")]
    message: String,
    #[prost(string, tag = "4")]
    reason: String,
    #[prost(message, required, tag = "5")]
    details: Details,
    #[prost(int32, tag = "6")]
    code: i32,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    #[prost(message, repeated, tag = "4")]
    causes: Vec<Cause>,
    #[prost(int32, tag = "5")]
    retry_after_seconds: i32,
}
