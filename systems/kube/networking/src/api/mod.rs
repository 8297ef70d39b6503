//! Views of Endpoints and EndpointSlices. They hold every field, so an update needs no read.
//!
//! What Go always encodes is `required` here. A view then encodes to the length that it was read
//! from, unless the server sent a field that it lacks.

mod endpoints;
mod slice;

pub use endpoints::*;
use evenkeel_model::DecodeError;
use prost::Message;
use serde::{Deserialize, Serialize};
pub use slice::*;

pub const HEADLESS: &str = "service.kubernetes.io/headless";
pub const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    #[prost(string, required, tag = "1")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[prost(string, required, tag = "2")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[prost(string, required, tag = "3")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[prost(string, required, tag = "4")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    #[prost(string, required, tag = "5")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    #[prost(string, required, tag = "6")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    #[prost(string, required, tag = "7")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field_path: String,
}

impl Target {
    /// All but the version, which old managers recorded and which is no reason to write.
    pub fn identity(&self) -> [&str; 6] {
        [&self.uid, &self.name, &self.namespace, &self.kind, &self.api_version, &self.field_path]
    }
}

/// The view, and whether the bytes held more than it does.
fn decode<T: Message + Default>(object: &[u8]) -> Result<(T, bool), DecodeError> {
    let view = T::decode(object)?;
    let mut after_tag = object.get(1..).unwrap_or_default();
    let metadata_length = prost::decode_length_delimiter(&mut after_tag)?;
    let lossy = after_tag.len().checked_sub(metadata_length) != Some(view.encoded_len());
    Ok((view, lossy))
}

#[cfg(test)]
mod tests {
    use evenkeel_model::View;

    use super::*;

    fn whole(body: &[u8]) -> Option<serde_json::Value> {
        let metadata = b"\x0a\x03\x0a\x01a";
        Endpoints::FROM_PROTOBUF.unwrap()(&[metadata, body].concat()).unwrap().whole()
    }

    #[test]
    fn a_view_is_whole_unless_a_field_at_any_depth_is_unknown() {
        let port = b"\x12\x0b\x1a\x09\x0a\x00\x10\x50\x1a\x03TCP";
        assert_eq!(
            whole(port),
            Some(serde_json::json!({"subsets": [{"ports": [{"port": 80, "protocol": "TCP"}]}]}))
        );
        assert_eq!(whole(&[port, &b"\x48\x01"[..]].concat()), None);
        assert_eq!(whole(b"\x12\x0d\x1a\x0b\x0a\x00\x10\x50\x1a\x03TCP\x48\x01"), None);
    }
}
