//! Lists.

use std::sync::Arc;

use evenkeel_model::{Encoding, Listing, Refusal, Scope, Source, Stored};
use http::Method;
use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::body::Body;
use crate::reply::{PROTOBUF_MAGIC, garbled};
use crate::{Reader, Request};

const PAGE_SIZE: &str = "2000";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Freshness {
    /// From the server's own cache, which is cheap and may trail.
    Cached,
    /// Includes every write that was acknowledged before the request.
    Live,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct ListMeta {
    #[prost(string, tag = "2")]
    resource_version: String,
    #[prost(string, tag = "3")]
    r#continue: String,
}

type Objects = Vec<Arc<dyn Stored>>;

impl Reader {
    /// Also returns the list's version as text, to watch from.
    pub async fn list(
        &self,
        source: &Source,
        scope: &Scope,
        freshness: Freshness,
    ) -> Result<(Listing, String), Refusal> {
        let (mut objects, mut token) = (Objects::new(), String::new());
        loop {
            let mut request = collection(source, scope);
            if source.is_metadata() {
                request = request.accept(
                    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,\
                     application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
                );
            }
            request = match freshness {
                _ if !token.is_empty() => request.query("limit", PAGE_SIZE).query("continue", &token),
                Freshness::Cached => request.query("resourceVersion", "0"),
                Freshness::Live => request.query("limit", PAGE_SIZE),
            };
            let body = self.open(request).await?;
            let page = match body.encoding {
                Encoding::Json => read_json(body, source, &mut objects).await?,
                Encoding::Protobuf => read_protobuf(body, source, &mut objects).await?,
            };
            if page.r#continue.is_empty() {
                // An aggregated server may ignore the field selector.
                objects.retain(|object| scope.contains(&object.meta().namespace, &object.meta().name));
                let version = page.resource_version.parse().unwrap_or(0);
                return Ok((Listing { scope: scope.clone(), version, objects }, page.resource_version));
            }
            token = page.r#continue;
        }
    }
}

/// One object is listed rather than fetched: a list has a version even when it is empty, and the
/// manager may list every kind but get only a few.
pub(crate) fn collection(source: &Source, scope: &Scope) -> Request {
    let escaped = scope.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    let by_name = (!scope.name.is_empty()).then(|| format!("metadata.name={escaped}"));
    let fields: Vec<&str> = source.field_selector.into_iter().chain(by_name.as_deref()).collect();
    let mut request = Request::new(Method::GET, source.kind.path(&scope.namespace, "")).answered_for(source);
    if let Some(labels) = source.label_selector {
        request = request.query("labelSelector", labels);
    }
    if fields.is_empty() { request } else { request.query("fieldSelector", &fields.join(",")) }
}

async fn read_json(body: Body, source: &Source, objects: &mut Objects) -> Result<ListMeta, Refusal> {
    #[derive(Deserialize)]
    struct List<'a> {
        metadata: ListMeta,
        #[serde(borrow, deserialize_with = "evenkeel_model::or_default")]
        items: Vec<&'a RawValue>,
    }
    let reply = body.into_reply().await?;
    let list: List = serde_json::from_slice(&reply.bytes).map_err(garbled)?;
    for item in list.items {
        objects.push(source.decode(Encoding::Json, item.get().as_bytes()).map_err(garbled)?);
        tokio::task::coop::consume_budget().await;
    }
    Ok(list.metadata)
}

/// The envelope's second field is the list, whose first is its metadata and whose second repeats
/// for each item. All are length-delimited.
async fn read_protobuf(mut body: Body, source: &Source, objects: &mut Objects) -> Result<ListMeta, Refusal> {
    if body.take(PROTOBUF_MAGIC.len()).await? != PROTOBUF_MAGIC {
        return Err(garbled("it is not Kubernetes protobuf"));
    }
    let end = loop {
        match (body.varint().await? >> 3, body.varint().await?) {
            (2, length) => break body.position.saturating_add(length),
            (_, length) => body.take(length).await?,
        };
    };
    let mut metadata = ListMeta::default();
    while body.position < end {
        let (field, length) = (body.varint().await? >> 3, body.varint().await?);
        let bytes = body.take(length).await?;
        match field {
            1 => metadata = ListMeta::decode(bytes).map_err(garbled)?,
            2 => objects.push(source.decode(Encoding::Protobuf, &bytes).map_err(garbled)?),
            _ => {}
        }
    }
    body.into_reply().await?;
    Ok(metadata)
}
