//! Failures in the API server's own forms.

use bytes::Bytes;
use serde_json::{Value, json};

const MESSAGE: &str = "a fault from the test proxy";

fn reason(code: u16) -> &'static str {
    match code {
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    }
}

pub(super) fn failure(code: u16) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {},
        "status": "Failure", "message": MESSAGE, "reason": reason(code), "code": code,
    })
}

/// The ERROR event that ends a watch.
pub(super) fn failure_event(code: u16, protobuf: bool) -> Bytes {
    if !protobuf {
        return format!("{}\n", json!({"type": "ERROR", "object": failure(code)})).into();
    }
    let texts = [field(2, "Failure"), field(3, MESSAGE), field(4, reason(code))].concat();
    let status = [texts, vec![6 << 3], varint(code.into())].concat();
    let type_meta = [field(1, "v1"), field(2, "Status")].concat();
    let object = [b"k8s\0".to_vec(), field(1, type_meta), field(2, status)].concat();
    let event = [field(1, "ERROR"), field(2, field(1, object))].concat();
    [(event.len() as u32).to_be_bytes().to_vec(), event].concat().into()
}

/// A length-delimited protobuf field.
pub fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    [&[number << 3 | 2], &*varint(content.as_ref().len()), content.as_ref()].concat()
}

fn varint(value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::encode_varint(value as u64, &mut bytes);
    bytes
}

/// Cuts the first whole event off a watch's bytes.
pub(super) fn next_event(buffer: &mut bytes::BytesMut, protobuf: bool) -> Option<Bytes> {
    let length = if protobuf {
        4 + u32::from_be_bytes(*buffer.first_chunk()?) as usize
    } else {
        buffer.iter().position(|&byte| byte == b'\n')? + 1
    };
    (length <= buffer.len()).then(|| buffer.split_to(length).freeze())
}
