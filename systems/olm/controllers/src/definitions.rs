//! The CRDs for a cluster that has none.

use std::sync::Arc;

use evenkeel_definitions::Definition;
use evenkeel_model::Controller;
use evenkeel_olm_api::*;
use serde_json::json;

pub fn installer() -> Arc<dyn Controller> {
    let needs = |fields: &[&str]| json!({"required": ["spec"], "properties": {"spec": {"required": fields}}});
    // Without a default, applying an empty spec over one that had targets is refused.
    let strategy = json!({"properties": {"spec": {
        "default": {"upgradeStrategy": "Default"},
        "properties": {"upgradeStrategy": {"default": "Default", "enum": ["Default", "TechPreviewUnsafeFailForward"]}},
    }}});
    let all = vec![
        Definition::of::<CatalogSource>()
            .short_name("catsrc")
            .column("Display", ".spec.displayName")
            .column("Type", ".spec.sourceType")
            .column("Publisher", ".spec.publisher")
            .column("State", ".status.connectionState.lastObservedState")
            .patch_schema(&needs(&["sourceType"])),
        Definition::of::<Subscription>()
            .short_name("sub")
            .short_name("subs")
            .column("Package", ".spec.name")
            .column("Source", ".spec.source")
            .column("Channel", ".spec.channel")
            .column("State", ".status.state")
            .patch_schema(&needs(&["name", "source", "sourceNamespace"])),
        Definition::of::<InstallPlan>()
            .short_name("ip")
            .column("CSV", ".spec.clusterServiceVersionNames[0]")
            .column("Approval", ".spec.approval")
            .column("Approved", ".spec.approved")
            .column("Phase", ".status.phase"),
        Definition::of::<Csv>()
            .short_name("csv")
            .short_name("csvs")
            .column("Display", ".spec.displayName")
            .column("Version", ".spec.version")
            .column("Replaces", ".spec.replaces")
            .column("Phase", ".status.phase")
            .patch_schema(&needs(&["install"])),
        Definition::of::<OperatorGroup>().short_name("og").also_served_as("v1alpha2").patch_schema(&strategy),
        Definition::of::<OperatorCondition>().short_name("condition").also_served_as("v1"),
        Definition::of::<Operator>(),
        Definition::of::<OlmConfig>(),
    ];
    evenkeel_definitions::installer(crate::identity("olm-definitions"), all)
}
