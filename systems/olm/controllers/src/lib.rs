//! The planners that install operators and keep them updated.
//!
//! `catalogs` loads what is on offer. `subscriptions` resolves a namespace and writes an
//! InstallPlan, `install` carries that out, and `csv` runs the operator that it made. The other
//! modules keep what follows from a CSV: groups, copies, roles and reports.

mod access;
mod catalogs;
mod certificates;
mod conditions;
mod copies;
mod csv;
mod definitions;
mod explain;
mod groups;
mod install;
mod kinds;
mod metrics;
mod names;
mod openshift;
mod operators;
mod packages;
mod rbac;
mod subscriptions;
mod tenant;
#[cfg(test)]
mod tests;
mod works;

use std::sync::Arc;
use std::time::Duration;

use evenkeel_model::{Controller, Controllers, Identity, Key, Plan, Source, Trigger, World};
use evenkeel_olm_api::{CatalogSource, Csv, InstallPlan, OlmConfig, OperatorCondition, Subscription};
use evenkeel_olm_sources::Board;
pub use packages::{Endpoint, Route};

/// The controller that carries out InstallPlans.
pub const INSTALLER_NAME: &str = "olm-install-plans";

#[derive(Clone, Default)]
pub struct Settings {
    /// Every namespace sees the catalogs of this one.
    pub global_namespace: String,
    /// Empty for all.
    pub watched_namespaces: Vec<String>,
    /// These get copies of CSVs even where the OLMConfig turns them off.
    pub protected_namespaces: Vec<String>,
    /// The namespace and name of the logins that every node has, and so every tenant.
    pub cluster_pull_secret: Option<(String, String)>,
    pub unpack_timeout: Duration,
    pub retry_timeout: Duration,
    pub unhealthy_grace: Duration,
    /// The ClusterOperators to report on. The first says whether the cluster may be upgraded.
    pub status_names: Vec<String>,
    pub release_version: String,
    pub is_serving: bool,
    pub packages: Option<Endpoint>,
    pub board: Board,
}

type Rules = fn(&Settings, &World, &Key, &mut Plan);

struct Planner {
    name: &'static str,
    triggers: Vec<Trigger>,
    rules: Rules,
    settings: Arc<Settings>,
}

impl Controller for Planner {
    fn identity(&self) -> Identity {
        identity(self.name)
    }

    fn triggers(&self) -> Vec<Trigger> {
        self.triggers.clone()
    }

    fn views(&self) -> Vec<Source> {
        rbac::views()
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        if key.namespace.is_empty() || self.settings.watches(&key.namespace) {
            (self.rules)(&self.settings, world, key, plan);
        }
    }
}

impl Settings {
    fn watches(&self, namespace: &str) -> bool {
        self.watched_namespaces.is_empty() || self.watched_namespaces.iter().any(|it| it == namespace)
    }
}

const fn identity(name: &'static str) -> Identity {
    Identity::new(name).own_credentials().component("operator-lifecycle-manager")
}

fn planners(settings: Settings, all: Vec<(&'static str, Vec<Trigger>, Rules)>) -> Controllers {
    let settings = Arc::new(settings);
    let planner = |(name, triggers, rules)| -> Arc<dyn Controller> {
        Arc::new(Planner { name, triggers, rules, settings: settings.clone() })
    };
    all.into_iter().map(planner).collect()
}

pub fn controllers(settings: Settings) -> Controllers {
    let mut all: Vec<(_, _, Rules)> = vec![
        ("olm-catalogs", vec![Trigger::each::<CatalogSource>()], catalogs::plan),
        ("olm-subscriptions", subscriptions::triggers(), subscriptions::plan),
        (INSTALLER_NAME, vec![Trigger::each::<InstallPlan>()], install::plan),
        ("olm-csvs", vec![Trigger::each::<Csv>()], csv::plan),
        ("olm-api-roles", vec![Trigger::each::<Csv>()], access::plan),
        ("olm-copies", copies::triggers(), copies::plan),
        ("olm-groups", groups::triggers(), groups::plan),
        ("olm-operators", operators::triggers(), operators::plan),
        ("olm-conditions", vec![Trigger::each::<OperatorCondition>()], conditions::plan),
        ("olm-config", vec![Trigger::each::<OlmConfig>()], copies::plan_config),
        ("olm-cluster-operators", openshift::triggers(&settings), openshift::plan),
    ];
    let whole = || vec![Trigger::Always(Key::of::<CatalogSource>("", ""))];
    if settings.is_serving {
        all.push(("olm-metrics", whole(), metrics::plan));
        all.push(("olm-package-list", whole(), packages::list));
    }
    if settings.packages.is_some() {
        all.push(("olm-package-api", whole(), packages::register));
    }
    [vec![definitions::installer()], planners(settings, all)].concat()
}

/// Planners that only say what an object waits for. They read statuses, so they pull nothing, and
/// work under upstream's OLM too.
pub fn explainers() -> Controllers {
    let all: Vec<(_, _, Rules)> = vec![
        ("olm-catalogs", vec![Trigger::each::<CatalogSource>()], explain::catalog),
        ("olm-subscriptions", vec![Trigger::each::<Subscription>()], explain::subscription),
        (INSTALLER_NAME, vec![Trigger::each::<InstallPlan>()], explain::install_plan),
        ("olm-csvs", vec![Trigger::each::<Csv>()], explain::csv),
    ];
    planners(Settings::default(), all)
}
