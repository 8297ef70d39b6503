//! The optional parts of OpenShift.

/// Each capability, and the minor version of 4 whose baseline set first has it.
const BASELINES: [(&str, u32); 17] = [
    ("baremetal", 11),
    ("marketplace", 11),
    ("openshift-samples", 11),
    ("MachineAPI", 11),
    ("Console", 12),
    ("Insights", 12),
    ("Storage", 12),
    ("CSISnapshot", 12),
    ("NodeTuning", 13),
    ("Build", 14),
    ("DeploymentConfig", 14),
    ("ImageRegistry", 14),
    ("OperatorLifecycleManager", 15),
    ("CloudCredential", 15),
    ("Ingress", 16),
    ("CloudControllerManager", 16),
    ("OperatorLifecycleManagerV1", 18),
];

/// Capabilities that exist only where one of these feature gates is on.
pub const GATED: [(&str, &[&str]); 2] = [
    ("ClusterAPI", &["ClusterAPIMachineManagement"]),
    ("CompatibilityRequirements", &["ClusterAPIMachineManagement", "CRDCompatibilityRequirementOperator"]),
];

pub fn built_in<'a>() -> impl Iterator<Item = &'a str> {
    BASELINES.iter().map(|(name, _)| *name).chain(GATED.iter().map(|(name, _)| *name))
}

/// Whether a baseline set has a capability. `None` for a set that does not exist.
pub fn is_in_baseline(set: &str, capability: &str) -> Option<bool> {
    match set {
        "" | "vCurrent" => Some(true),
        "None" => Some(false),
        _ => {
            let minor: u32 = set.strip_prefix("v4.")?.parse().ok()?;
            Some(BASELINES.iter().any(|(name, since)| *name == capability && *since <= minor))
        }
    }
}
