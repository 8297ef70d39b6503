//! Talking to an API server: credentials, encodings, discovery and watches.
//!
//! A [`Reader`] can only read. A [`Client`] can write too.

mod body;
mod connection;
mod discovery;
mod list;
mod reply;
mod transport;
mod watch;

pub use connection::{ConnectError, Connection};
pub use list::Freshness;
pub use reply::Reply;
pub use transport::{Client, Observer, Reader, Request};
pub use watch::{Watch, WatchEvent};
