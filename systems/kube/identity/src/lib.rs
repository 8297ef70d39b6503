//! ServiceAccounts, tokens, certificates and aggregated roles.

mod default_account;
mod flags;
mod publishers;
mod root_ca;

use std::sync::Arc;

use evenkeel_kube_api::flags::{FlagError, Gates};
use evenkeel_model::Controllers;

pub use flags::Flags;
use root_ca::RootCa;

pub fn controllers(flags: &Flags, _gates: &Gates) -> Result<Controllers, FlagError> {
    let root_ca = RootCa::new(flags)?;
    Ok(vec![Arc::new(default_account::DefaultAccount), Arc::new(publishers::RootCaPublisher(root_ca))])
}
