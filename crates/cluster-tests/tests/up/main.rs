//! `evenkeel up`, run as a user runs it.

mod lifecycle;
mod sockets;
mod user;
mod workloads;
