//! The CRDs for a cluster that has none.

use std::sync::Arc;

use evenkeel_definitions::Definition;
use evenkeel_model::Controller;
use evenkeel_version_api::{ClusterOperator, ClusterVersion};
use serde_json::json;

pub fn installer() -> Arc<dyn Controller> {
    let condition = |kind: &str, field: &str| format!(".status.conditions[?(@.type==\"{kind}\")].{field}");
    // OpenShift's definition, which a release may put in this one's place, wants these nulls stored.
    let nulls = json!({"properties": {"status": {"properties": {
        "availableUpdates": {"nullable": true},
        "history": {"items": {"properties": {"completionTime": {"nullable": true}}}},
    }}}});
    let versions = Definition::of::<ClusterVersion>()
        .patch_schema(&nulls)
        .column("Version", ".status.history[?(@.state==\"Completed\")].version")
        .column("Available", &condition("Available", "status"))
        .column("Progressing", &condition("Progressing", "status"))
        .column("Status", &condition("Progressing", "message"));
    let operators = Definition::of::<ClusterOperator>()
        .short_name("co")
        .column("Version", ".status.versions[?(@.name==\"operator\")].version")
        .column("Available", &condition("Available", "status"))
        .column("Progressing", &condition("Progressing", "status"))
        .column("Degraded", &condition("Degraded", "status"));
    evenkeel_definitions::installer(crate::identity("cluster-version-definitions"), vec![versions, operators])
}
