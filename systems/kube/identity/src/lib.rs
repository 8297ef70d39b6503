//! ServiceAccounts, tokens, certificates and aggregated roles.

mod aggregation;
mod default_account;
mod flags;
mod pki;
mod publishers;
mod requests;
mod root_ca;
#[cfg(test)]
mod tests;
mod tokens;

use std::sync::Arc;

use evenkeel_kube_api::flags::{FlagError, Gates};
use evenkeel_model::Controllers;
pub use flags::Flags;
use root_ca::RootCa;

pub fn controllers(flags: &Flags, _gates: &Gates) -> Result<Controllers, FlagError> {
    let root_ca = RootCa::new(flags)?;
    let mut controllers: Controllers = vec![
        Arc::new(default_account::DefaultAccount),
        Arc::new(publishers::RootCaPublisher(root_ca.clone())),
        Arc::new(publishers::ServiceCaPublisher::new()?),
        Arc::new(aggregation::Aggregation),
        Arc::new(requests::Approver),
        Arc::new(requests::Cleaner::new(flags)),
        Arc::new(tokens::LegacyCleaner::new(flags)?),
        Arc::new(tokens::BootstrapSigner),
        Arc::new(tokens::BootstrapCleaner),
    ];
    if let Some(issuer) = tokens::Issuer::new(flags, root_ca)? {
        controllers.push(Arc::new(issuer));
    }
    if let Some(signing) = requests::Signing::new(flags)? {
        controllers.push(Arc::new(signing));
    }
    Ok(controllers)
}
