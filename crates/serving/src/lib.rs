//! Health and metrics over HTTPS, with the API server deciding who may read them.
//!
//! It takes the flags that every Kubernetes component has for this. `authentication` finds out who
//! is asking, `authorization` whether they may, and `server` holds the connections.

mod authentication;
mod authorization;
mod client_certificate;
mod flags;
mod reloading;
mod resources;
mod reviews;
mod server;
mod tls;

pub use flags::Flags;
pub use resources::{ResourceRequest, Resources};
pub use server::{Server, Site};
