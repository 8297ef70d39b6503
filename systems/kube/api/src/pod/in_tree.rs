//! The disk types that are built into the API. Pods and PersistentVolumes spell them alike.

use prost::{Message, Oneof};
use serde::Deserialize;

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Oneof)]
#[serde(rename_all = "camelCase")]
pub enum InTreeDisk {
    #[prost(message, tag = "3")]
    GcePersistentDisk(Box<CloudDisk>),
    #[prost(message, tag = "4")]
    AwsElasticBlockStore(Box<CloudDisk>),
    #[prost(message, tag = "8")]
    Iscsi(Box<IscsiDisk>),
    #[prost(message, tag = "12")]
    FlexVolume(super::Present),
    #[prost(message, tag = "13")]
    Cinder(Box<NamedDisk>),
    #[prost(message, tag = "17")]
    Fc(Box<FibreChannelDisk>),
    #[prost(message, tag = "18")]
    AzureFile(Box<AzureShare>),
    #[prost(message, tag = "20")]
    VsphereVolume(Box<VsphereDisk>),
    #[prost(message, tag = "22")]
    AzureDisk(Box<AzureDisk>),
    #[prost(message, tag = "24")]
    PortworxVolume(Box<NamedDisk>),
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct CloudDisk {
    #[prost(string, tag = "1")]
    #[serde(rename = "volumeID", alias = "pdName")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub fs_type: String,
    #[prost(int32, tag = "3")]
    pub partition: i32,
    #[prost(bool, tag = "4")]
    pub read_only: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct NamedDisk {
    #[prost(string, tag = "1")]
    #[serde(rename = "volumeID")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub fs_type: String,
    #[prost(bool, tag = "3")]
    pub read_only: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct IscsiDisk {
    #[prost(string, tag = "1")]
    pub target_portal: String,
    #[prost(string, tag = "2")]
    pub iqn: String,
    #[prost(int32, tag = "3")]
    pub lun: i32,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default)]
pub struct FibreChannelDisk {
    #[prost(string, repeated, tag = "1")]
    #[serde(rename = "targetWWNs")]
    pub targets: Vec<String>,
    #[prost(int32, optional, tag = "2")]
    pub lun: Option<i32>,
    #[prost(string, repeated, tag = "5")]
    pub wwids: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct AzureShare {
    #[prost(string, tag = "1")]
    pub secret_name: String,
    #[prost(string, tag = "2")]
    pub share_name: String,
    #[prost(bool, tag = "3")]
    pub read_only: bool,
    /// Only a PersistentVolume has it.
    #[prost(string, optional, tag = "4")]
    pub secret_namespace: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct VsphereDisk {
    #[prost(string, tag = "1")]
    pub volume_path: String,
    #[prost(string, tag = "2")]
    pub fs_type: String,
    #[prost(string, tag = "3")]
    pub storage_policy_name: String,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct AzureDisk {
    #[prost(string, tag = "2")]
    #[serde(rename = "diskURI")]
    pub uri: String,
    #[prost(string, tag = "3")]
    pub caching_mode: String,
    #[prost(string, optional, tag = "4")]
    pub fs_type: Option<String>,
    #[prost(bool, tag = "5")]
    pub read_only: bool,
    #[prost(string, optional, tag = "6")]
    pub kind: Option<String>,
}
