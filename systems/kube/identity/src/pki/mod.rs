//! Keys, certificate requests and certificates.
//!
//! These work on DER elements rather than on a typed model of X.509, so that a subject and a
//! public key of any form pass from a request into its certificate unchanged.

mod authority;
mod der;
mod key;
mod request;
mod usages;

pub use authority::{Authority, Terms, expiry};
pub use key::SigningKey;
pub use request::{AltName, Request};
