//! Views of the Kubernetes kinds that several controllers read, and the rules that they share.

pub mod admission;
pub mod adoption;
pub mod claim;
pub mod flags;
pub mod hash;
pub mod namespace;
pub mod node;
pub mod placement;
pub mod pod;
pub mod quantity;
pub mod quota;
pub mod resource_claim;
pub mod service;
pub mod service_account;
pub mod template;

mod int_or_string;

pub use int_or_string::IntOrString;

/// For `skip_serializing_if`, where Go leaves a zero out.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
