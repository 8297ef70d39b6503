//! The sandbox's simulated nodes and volumes, run on a thread of the test's process.

use std::thread;

use evenkeel_client::{Client, Connection};
use evenkeel_engine::{Options, System};
use evenkeel_sandbox::{ControlPlane, simulation};
use tokio::sync::oneshot;

/// Dropping it ends the simulation.
pub(crate) struct Simulation {
    _stop: oneshot::Sender<()>,
}

impl Simulation {
    /// Returns when the nodes and the default StorageClass exist.
    pub fn start(control_plane: &ControlPlane, nodes: usize) -> Self {
        let nodes = u32::try_from(nodes).expect("a possible number of nodes");
        let connection =
            Connection { kubeconfig: Some(control_plane.admin_kubeconfig().into()), ..Connection::default() };
        let (stop, stopped) = oneshot::channel();
        let run = move || async move {
            let client = Client::connect(&connection).await.expect("the admin's kubeconfig");
            let system =
                System { name: "simulation", controllers: simulation::controllers(nodes), election: None };
            let options = Options { field_manager: "kubelet", ..Options::default() };
            let outcome =
                evenkeel_engine::run(client, vec![system], options, async { drop(stopped.await) }).await;
            outcome.expect("the simulation to keep running");
        };
        thread::spawn(|| evenkeel_engine::runtime().expect("a runtime").block_on(run()));
        control_plane.wait_for_objects(simulation::registered_objects(nodes)).expect("the simulated nodes");
        Self { _stop: stop }
    }
}
