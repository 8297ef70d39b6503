//! ResourceClaims.

use evenkeel_model::{Kind, View};
use serde::{Deserialize, Serialize};

use crate::is_default;
use crate::pod::Present;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ResourceClaim {
    pub spec: Spec,
    pub status: Status,
}

impl View for ResourceClaim {
    const KIND: Kind = Kind::namespaced("resource.k8s.io", "v1", "ResourceClaim", "resourceclaims");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub devices: DeviceClaim,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct DeviceClaim {
    #[serde(deserialize_with = "evenkeel_model::or_default")]
    pub requests: Vec<DeviceRequest>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceRequest {
    pub exactly: Option<Devices>,
    pub first_available: Vec<Devices>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Devices {
    pub device_class_name: String,
    pub allocation_mode: String,
    pub count: i64,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub allocation: Option<Present>,
    pub reserved_for: Vec<Consumer>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Consumer {
    #[serde(skip_serializing_if = "is_default")]
    pub api_group: String,
    pub resource: String,
    pub name: String,
    pub uid: String,
}
