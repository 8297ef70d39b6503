//! A local control plane: the real etcd, kube-apiserver and kube-scheduler as child processes,
//! and simulated nodes for them to schedule on.

mod binaries;
mod child;
mod control_plane;
pub mod simulation;
mod tls;

pub use binaries::{Binaries, Release, cache_folder, find_on_path, openshift_client};
pub use child::{ChildProcess, Failure, Signal};
pub use control_plane::{ControlPlane, Options, Pki};
