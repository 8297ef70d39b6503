//! Watches.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use evenkeel_model::{Encoding, Refusal, Scope, Source, Stored};
use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::body::Body;
use crate::list::collection;
use crate::reply::garbled;
use crate::{Reader, Reply};

/// The server sends a bookmark every minute, so a longer silence suggests a dead connection.
const SILENCE_LIMIT: Duration = Duration::from_secs(150);

pub enum WatchEvent {
    Changed(Arc<dyn Stored>),
    Deleted(Arc<dyn Stored>),
    /// Holds nothing but the version that the watch has reached.
    Bookmark(Arc<dyn Stored>),
}

pub struct Watch {
    source: Source,
    body: Body,
}

impl Reader {
    pub async fn watch(&self, source: &Source, scope: &Scope, after_version: &str) -> Result<Watch, Refusal> {
        // Spread out, so that the watches do not all end together.
        let lifetime_seconds = fastrand::u32(1200..2400).to_string();
        let request = collection(source, scope)
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", &lifetime_seconds)
            .query("resourceVersion", after_version);
        let mut body = self.open(request).await?;
        body.silence_limit = SILENCE_LIMIT;
        Ok(Watch { source: *source, body })
    }
}

impl Watch {
    /// `None` when the watch has ended and may be resumed from its last version.
    pub async fn next(&mut self) -> Result<Option<WatchEvent>, Refusal> {
        match self.body.is_finished().await {
            Ok(false) => {}
            Err(refusal) if refusal.reason != "Silence" => return Err(refusal),
            _ => return Ok(None),
        }
        let (kind, bytes) = match self.body.encoding {
            Encoding::Json => {
                let line = self.body.line().await?;
                let event: JsonEvent = serde_json::from_slice(&line).map_err(garbled)?;
                (event.r#type, line.slice_ref(event.object.get().as_bytes()))
            }
            Encoding::Protobuf => {
                let length = self.body.take(4).await?.get_u32();
                let event = ProtobufEvent::decode(self.body.take(length as usize).await?).map_err(garbled)?;
                (event.r#type, event.object.raw)
            }
        };
        let reply = Reply { encoding: self.body.encoding, bytes, warnings: Vec::new() };
        Ok(Some(match kind.as_str() {
            "ADDED" | "MODIFIED" => WatchEvent::Changed(reply.object(&self.source)?),
            "DELETED" => WatchEvent::Deleted(reply.object(&self.source)?),
            "BOOKMARK" => WatchEvent::Bookmark(reply.object(&self.source)?),
            _ => return Err(reply.status().unwrap_or_else(|| garbled("the watch failed"))),
        }))
    }
}

#[derive(Deserialize)]
struct JsonEvent<'a> {
    r#type: String,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Message)]
struct ProtobufEvent {
    #[prost(string, tag = "1")]
    r#type: String,
    #[prost(message, required, tag = "2")]
    object: RawExtension,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "bytes", tag = "1")]
    raw: Bytes,
}
