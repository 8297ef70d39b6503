//! ServiceAccounts.

use evenkeel_model::{Kind, View};
use serde::Deserialize;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ServiceAccount {}

impl View for ServiceAccount {
    const KIND: Kind = Kind::namespaced("", "v1", "ServiceAccount", "serviceaccounts");
}
