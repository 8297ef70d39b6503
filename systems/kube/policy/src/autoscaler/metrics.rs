//! Reads the resource, custom and external metrics APIs. Values are in thousandths.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_kube_api::flags::duration;
use evenkeel_kube_api::quantity::{Quantity, ResourceList};
use evenkeel_model::{Query, Refusal, Time, World, or_default};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::api::{Identifier, Reference};
use crate::scale::{ask, group_of};

pub const RESOURCE_API: &str = "metrics.k8s.io";
pub const CUSTOM_API: &str = "custom.metrics.k8s.io";
pub const EXTERNAL_API: &str = "external.metrics.k8s.io";
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub value: i64,
    pub taken: Time,
    pub window: Duration,
}

/// By pod name.
pub type Samples = BTreeMap<String, Sample>;

pub struct Metrics<'a> {
    pub world: &'a World<'a>,
    pub namespace: &'a str,
    pub pod_selector: &'a str,
    /// Makes each round's questions new ones.
    pub epoch: &'a str,
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct List<T> {
    #[serde(default = "Vec::new", deserialize_with = "or_default")]
    items: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodUsage {
    metadata: Named,
    timestamp: Option<Time>,
    window: String,
    #[serde(deserialize_with = "or_default")]
    containers: Vec<ContainerUsage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerUsage {
    name: String,
    #[serde(deserialize_with = "or_default")]
    usage: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reading {
    described_object: Named,
    value: Quantity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Group {
    preferred_version: GroupVersion,
    versions: Vec<GroupVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersion {
    version: String,
}

impl Metrics<'_> {
    /// A pod has no sample unless every container in question has reported the resource.
    pub fn of_resource(&self, resource: &str, container: Option<&str>) -> Result<Samples, String> {
        let path = self.path(RESOURCE_API, "v1beta1", "pods", &[("labelSelector", self.pod_selector)]);
        let pods: Vec<PodUsage> = self.list("resource", path, &format!("pods.{RESOURCE_API}"))?;
        let sample = |pod: PodUsage| {
            let containers = pod.containers.iter().filter(|it| container.is_none_or(|name| name == it.name));
            let usages = containers.map(|it| Some(it.usage.get(resource)?.millis()));
            let value = usages.reduce(|a, b| Some(a?.saturating_add(b?)))??;
            let window = duration(&pod.window).unwrap_or_default();
            Some((pod.metadata.name, Sample { value, taken: pod.timestamp.unwrap_or_default(), window }))
        };
        Ok(pods.into_iter().filter_map(sample).collect())
    }

    pub fn of_pods(&self, metric: &Identifier) -> Result<Samples, String> {
        let sample = |it: Reading| {
            (it.described_object.name, Sample { value: it.value.millis(), ..Sample::default() })
        };
        Ok(self.custom("pods", "pods/*", metric, self.pod_selector)?.into_iter().map(sample).collect())
    }

    pub fn of_object(&self, metric: &Identifier, object: &Reference) -> Result<i64, String> {
        let group = group_of(&object.api_version);
        // Whichever namespace is named, an autoscaler may read only its own.
        let readings = if (group, object.kind.as_str()) == ("", "Namespace") {
            self.custom("metrics", "metrics", metric, "")?
        } else {
            let unknown =
                || unfetched("custom", &format!("no matches for kind {:?} in group {group:?}", object.kind));
            let resource =
                self.world.catalog().find(group, &object.kind).ok_or_else(unknown)?.kind.to_string();
            self.custom(&resource, &format!("{resource}/{}", segment(&object.name)), metric, "")?
        };
        match readings.as_slice() {
            [reading] => Ok(reading.value.millis()),
            all => {
                let cause = "results when we asked for exactly one";
                Err(unfetched(
                    "custom",
                    &format!("the custom metrics API server returned {} {cause}", all.len()),
                ))
            }
        }
    }

    /// The sum of the matching series.
    pub fn external(&self, metric: &Identifier) -> Result<i64, String> {
        let query = [("labelSelector", &*series(metric))];
        let path = self.path(EXTERNAL_API, "v1beta1", &segment(&metric.name), &query);
        let readings: Vec<Reading> =
            self.list("external", path, &format!("{}.{EXTERNAL_API}", metric.name))?;
        Ok(readings.iter().fold(0, |sum: i64, reading| sum.saturating_add(reading.value.millis())))
    }

    fn custom(
        &self,
        resource: &str,
        subject: &str,
        metric: &Identifier,
        pods: &str,
    ) -> Result<Vec<Reading>, String> {
        let group: Group =
            self.read(format!("/apis/{CUSTOM_API}")).map_err(|refusal| match refusal.code {
                404 => unfetched("custom", &format!("no custom metrics API ({CUSTOM_API}) registered")),
                _ => unfetched("custom", &refusal.message),
            })?;
        let mut versions =
            [&group.preferred_version].into_iter().chain(&group.versions).map(|it| &*it.version);
        let version = versions.find(|version| matches!(*version, "v1beta1" | "v1beta2"));
        let version =
            version.ok_or_else(|| unfetched("custom", "no known available metric versions found"))?;
        let query = [("labelSelector", pods), ("metricLabelSelector", &series(metric))];
        let path = self.path(CUSTOM_API, version, &format!("{subject}/{}", segment(&metric.name)), &query);
        self.list("custom", path, &format!("{resource}.{CUSTOM_API}"))
    }

    fn path(&self, api: &str, version: &str, escaped_rest: &str, query: &[(&str, &str)]) -> String {
        let pairs = query.iter().filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let separator = if query.is_empty() { "" } else { "?" };
        format!(
            "/apis/{api}/{version}/namespaces/{}/{escaped_rest}{separator}{query}",
            segment(self.namespace)
        )
    }

    fn list<T: DeserializeOwned>(&self, api: &str, path: String, resource: &str) -> Result<Vec<T>, String> {
        let list: List<T> =
            self.read(path).map_err(|refusal| unfetched(api, &describe(&refusal, resource)))?;
        if list.items.is_empty() {
            return Err(format!("no metrics returned from {api} metrics API"));
        }
        Ok(list.items)
    }

    fn read<T: DeserializeOwned>(&self, path: String) -> Result<T, Refusal> {
        ask(self.world, Query::read(path).as_of(self.epoch))
    }
}

pub const NO_SUCH_API: &str = "the server could not find the requested resource";
pub const API_DOWN: &str = "the server is currently unable to handle the request";

/// The aggregator's own refusals are bare text, for which Go's client has words of its own.
fn describe(refusal: &Refusal, resource: &str) -> String {
    match refusal.code {
        404 if refusal.reason.is_empty() || refusal.message == NO_SUCH_API => {
            format!("{NO_SUCH_API} (get {resource})")
        }
        503 => format!("{API_DOWN} (get {resource})"),
        _ => refusal.message.clone(),
    }
}

fn unfetched(api: &str, cause: &str) -> String {
    format!("unable to fetch metrics from {api} metrics API: {cause}")
}

fn segment(text: &str) -> String {
    utf8_percent_encode(text, SEGMENT).to_string()
}

fn series(metric: &Identifier) -> String {
    metric.selector.as_ref().map(ToString::to_string).unwrap_or_default()
}
