//! How long a user waits for small things on a quiet cluster.

use std::thread::sleep;
use std::time::{Duration, Instant};

use evenkeel_harness::*;

use crate::apps::{Rollouts, sequential_job, typical_deployment};
use crate::bench::{Bench, wait_until_quiet};
use crate::mirror::Mirror;
use crate::table::Figure;

/// Upstream looks for new kinds this often. The samples are spread over the period.
const DISCOVERY_PERIOD: Duration = secs(30);
const STANDBY_WARM_UP: Duration = secs(5);

pub fn run(bench: &Bench, manager: Manager) -> Vec<Figure> {
    let cluster = bench.setup(3).start_without_manager();
    let process = bench.start_settled(&cluster, manager);
    let mut figures = Vec::new();
    let mut sample = |label: &str, samples: usize, measure: &mut dyn FnMut(&str, usize) -> Duration| {
        for index in 0..bench.scaled(samples) {
            wait_until_quiet(&cluster, secs(1), || ());
            let unique = format!("sample{}", figures.len());
            figures.push(Figure::time(label, measure(&unique, index)));
        }
    };
    sample("A Deployment of 3 is ready", 9, &mut |name, _| deployment_ready(&cluster, &process, name));
    sample("A Job of 5 pods, one after another", 3, &mut |name, _| job_complete(&cluster, &process, name));
    sample("The child of a new CRD's deleted object is collected", 3, &mut |name, index| {
        sleep(DISCOVERY_PERIOD.mul_f64(index as f64 / bench.scaled(3) as f64));
        child_collected(&cluster, &process, name)
    });
    sample("A small namespace is deleted", 3, &mut |name, _| namespace_deleted(&cluster, &process, name));

    process.stop();
    let candidate = bench.command(&cluster, manager).flags(["--leader-elect=true"]);
    let mut leader = candidate.start();
    first_write(&cluster, &leader, "first-leader");
    sample("A standby's first write after the leader's clean exit", 3, &mut |name, _| {
        let standby = candidate.start();
        sleep(STANDBY_WARM_UP);
        std::mem::replace(&mut leader, standby).stop();
        first_write(&cluster, &leader, name)
    });
    figures
}

fn deployment_ready(api: &Api, manager: &ManagerProcess, name: &str) -> Duration {
    let rollouts = Rollouts::watch(api);
    let start = Instant::now();
    api.create(typical_deployment(name, 3));
    rollouts.wait(manager, &[name.into()], 1) - start
}

fn job_complete(api: &Api, manager: &ManagerProcess, name: &str) -> Duration {
    let jobs = Mirror::new(api, "jobs", |job| condition(job, "Complete")["status"] == "True");
    let start = Instant::now();
    api.create(sequential_job(name, 5));
    jobs.wait(manager, |complete| complete.get(name) == Some(&true)) - start
}

fn child_collected(api: &Api, manager: &ManagerProcess, name: &str) -> Duration {
    let group = format!("{name}.example.com");
    api.create(crd("Widget", &group));
    let owner = api
        .create(json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": name}}));
    api.create(merged(config_map(name), json!({"metadata": {"ownerReferences": [owner_reference(&owner)]}})));
    until_gone(api, manager, "configmaps", name, || api.delete(&format!("widgets.{group}"), name))
}

fn namespace_deleted(cluster: &Cluster, manager: &ManagerProcess, name: &str) -> Duration {
    cluster.create(bare_namespace(name));
    let inside = cluster.within(name);
    inside.create(config_map(name));
    inside.create(service(name));
    deployment_ready(&inside, manager, name);
    wait_until_quiet(cluster, secs(1), || ());
    until_gone(cluster, manager, "namespaces", name, || cluster.delete("namespaces", name))
}

fn until_gone(api: &Api, manager: &ManagerProcess, resource: &str, name: &str, cause: impl Fn()) -> Duration {
    let existing = Mirror::new(api, resource, |_| ());
    let start = Instant::now();
    cause();
    existing.wait(manager, |existing| !existing.contains_key(name)) - start
}

/// From now until a new namespace has its ServiceAccount.
fn first_write(cluster: &Cluster, manager: &ManagerProcess, namespace: &str) -> Duration {
    let start = Instant::now();
    let accounts = Mirror::new(&cluster.within(namespace), "serviceaccounts", |_| ());
    cluster.create(bare_namespace(namespace));
    accounts.wait(manager, |accounts| !accounts.is_empty()) - start
}
