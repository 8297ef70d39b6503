//! Which kinds are watched for cleanup, and what to say of those that cannot be read.

use evenkeel_model::{Key, Kind, Plan, Resource};

pub const DEFINITIONS: Kind = Kind::cluster_scoped(
    "apiextensions.k8s.io",
    "v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
const API_SERVICES: Kind = Kind::cluster_scoped("apiregistration.k8s.io", "v1", "APIService", "apiservices");

/// Leaves out Events, and OpenShift's kinds that are too many, are secret, or mirror another kind.
pub fn is_worth_watching(kind: Kind) -> bool {
    !matches!(
        (kind.group, kind.plural),
        ("" | "events.k8s.io", "events")
            | (
                "authorization.openshift.io",
                "clusterroles" | "clusterrolebindings" | "roles" | "rolebindings"
            )
            | ("image.openshift.io", "images")
            | ("oauth.openshift.io", "oauthclients" | "oauthclientauthorizations")
            | ("oauth.openshift.io", "oauthaccesstokens" | "oauthauthorizetokens")
            | ("project.openshift.io", "projects")
            | ("user.openshift.io", "groups" | "identities" | "users")
    )
}

pub fn is_watched(resource: &Resource) -> bool {
    is_worth_watching(resource.kind) && resource.allows(&["list", "watch", "delete"])
}

/// A custom or aggregated kind's group always has a dot. So do some built-in ones.
pub fn is_surely_built_in(kind: Kind) -> bool {
    !kind.group.contains('.')
}

/// The CustomResourceDefinition that a custom kind comes from.
pub fn definition_of(kind: Kind) -> Key {
    Key::new(DEFINITIONS, "", &kind.to_string())
}

/// `consequence` completes "…, so".
pub fn blame_unavailable_group(plan: &mut Plan, group_version: &str, consequence: &str) {
    let (group, version) = group_version.split_once('/').unwrap_or(("", group_version));
    let name = format!("{version}.{group}");
    plan.blocked(
        "APIUnavailable",
        Key::new(API_SERVICES, "", &name),
        format!("the API {group_version} is not answering, so {consequence}"),
        format!(
            "Repair its server (kubectl describe apiservice {name}). If it is gone for good: kubectl delete \
             apiservice {name}"
        ),
    );
}

/// `consequence` completes "…, so".
pub fn blame_unreadable_kind(plan: &mut Plan, kind: Kind, reason: &str, consequence: &str) {
    plan.blocked(
        "KindUnreadable",
        Key::new(kind, "", ""),
        format!("{kind} cannot be listed ({reason}), so {consequence}"),
        format!("Make `kubectl get {kind} -A` work: look at the kind's conversion webhook or its APIService"),
    );
}
