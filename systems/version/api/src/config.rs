//! Cluster-wide settings. Each is named `cluster`, and plain Kubernetes has none of them.

use std::collections::BTreeSet;

use evenkeel_model::{Kind, View, or_default};
use serde::Deserialize;

use crate::config_kind;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct FeatureGate {
    spec: FeatureGateSpec,
    status: FeatureGateStatus,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FeatureGateSpec {
    feature_set: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FeatureGateStatus {
    #[serde(deserialize_with = "or_default")]
    feature_gates: Vec<Gates>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Gates {
    version: String,
    #[serde(deserialize_with = "or_default")]
    enabled: Vec<Named>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

impl View for FeatureGate {
    const KIND: Kind = config_kind("FeatureGate", "featuregates");
}

impl FeatureGate {
    /// Empty for the default set.
    pub fn feature_set(&self) -> &str {
        &self.spec.feature_set
    }

    /// The gates of the first of `versions` that the status lists, or else of the first that it lists.
    pub fn enabled<'v>(&self, versions: impl IntoIterator<Item = &'v str>) -> BTreeSet<String> {
        let listed = &self.status.feature_gates;
        let gates = versions.into_iter().find_map(|version| listed.iter().find(|it| it.version == version));
        gates.or(listed.first()).iter().flat_map(|it| &it.enabled).map(|gate| gate.name.clone()).collect()
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Proxy {
    pub status: ProxyStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProxyStatus {
    pub http_proxy: String,
    pub https_proxy: String,
    pub no_proxy: String,
}

impl View for Proxy {
    const KIND: Kind = config_kind("Proxy", "proxies");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Infrastructure {
    status: InfrastructureStatus,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct InfrastructureStatus {
    #[serde(rename = "apiServerInternalURI")]
    internal_url: String,
}

impl View for Infrastructure {
    const KIND: Kind = config_kind("Infrastructure", "infrastructures");
}

impl Infrastructure {
    pub fn internal_api_url(&self) -> &str {
        &self.status.internal_url
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ApiServer {
    spec: ApiServerSpec,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiServerSpec {
    tls_security_profile: TlsProfile,
}

impl View for ApiServer {
    const KIND: Kind = config_kind("APIServer", "apiservers");
}

impl ApiServer {
    pub fn tls_profile(&self) -> &TlsProfile {
        &self.spec.tls_security_profile
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct TlsProfile {
    #[serde(rename = "type")]
    kind: String,
    custom: Option<CustomTls>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct CustomTls {
    ciphers: Vec<String>,
    #[serde(rename = "minTLSVersion")]
    min_version: String,
}

/// OpenSSL's and IANA's names. Each profile takes some from the top.
const CIPHERS: [(&str, &str); 21] = [
    ("TLS_AES_128_GCM_SHA256", "TLS_AES_128_GCM_SHA256"),
    ("TLS_AES_256_GCM_SHA384", "TLS_AES_256_GCM_SHA384"),
    ("TLS_CHACHA20_POLY1305_SHA256", "TLS_CHACHA20_POLY1305_SHA256"),
    ("ECDHE-ECDSA-AES128-GCM-SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"),
    ("ECDHE-RSA-AES128-GCM-SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
    ("ECDHE-ECDSA-AES256-GCM-SHA384", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"),
    ("ECDHE-RSA-AES256-GCM-SHA384", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"),
    ("ECDHE-RSA-CHACHA20-POLY1305", "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"),
    ("ECDHE-ECDSA-AES128-SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256"),
    ("ECDHE-RSA-AES128-SHA256", "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256"),
    ("ECDHE-ECDSA-AES128-SHA", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA"),
    ("ECDHE-RSA-AES128-SHA", "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA"),
    ("ECDHE-ECDSA-AES256-SHA", "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA"),
    ("ECDHE-RSA-AES256-SHA", "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA"),
    ("AES128-GCM-SHA256", "TLS_RSA_WITH_AES_128_GCM_SHA256"),
    ("AES256-GCM-SHA384", "TLS_RSA_WITH_AES_256_GCM_SHA384"),
    ("AES128-SHA256", "TLS_RSA_WITH_AES_128_CBC_SHA256"),
    ("AES128-SHA", "TLS_RSA_WITH_AES_128_CBC_SHA"),
    ("AES256-SHA", "TLS_RSA_WITH_AES_256_CBC_SHA"),
    ("DES-CBC3-SHA", "TLS_RSA_WITH_3DES_EDE_CBC_SHA"),
];

impl TlsProfile {
    /// The oldest version, and the cipher suites by IANA's names.
    pub fn settings(&self) -> (&str, Vec<&'static str>) {
        let first = |count: usize| CIPHERS.iter().take(count).map(|(_, iana)| *iana).collect();
        match (self.kind.as_str(), &self.custom) {
            ("Old", _) => ("VersionTLS10", first(CIPHERS.len())),
            ("Modern", _) => ("VersionTLS13", first(3)),
            ("Custom", Some(custom)) => {
                let known = custom.ciphers.iter().filter_map(|name| CIPHERS.iter().find(|it| it.0 == name));
                (&custom.min_version, known.map(|(_, iana)| *iana).collect())
            }
            _ => ("VersionTLS12", first(9)),
        }
    }
}
