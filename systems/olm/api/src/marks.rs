//! Labels, annotations and finalizers.

pub const MANAGED: &str = "olm.managed";
pub const OWNER: &str = "olm.owner";
pub const OWNER_KIND: &str = "olm.owner.kind";
pub const OWNER_NAMESPACE: &str = "olm.owner.namespace";
pub const COPIED_FROM: &str = "olm.copiedFrom";
pub const SPEC_HASH: &str = "olm.deployment-spec-hash";
/// Followed by an Operator's name, on each of its components.
pub const COMPONENT: &str = "operators.coreos.com/";
pub const CATALOG_SOURCE: &str = "olm.catalogSource";

pub const GROUP_NAME: &str = "olm.operatorGroup";
pub const GROUP_NAMESPACE: &str = "olm.operatorNamespace";
pub const TARGETS: &str = "olm.targetNamespaces";
pub const PROVIDED_APIS: &str = "olm.providedAPIs";
pub const PROPERTIES: &str = "operatorframework.io/properties";
pub const GENERATED_BY: &str = "olm.generated-by";
pub const IMAGE_TEMPLATE: &str = "olm.catalogImageTemplate";
pub const EXCLUDE_GLOBAL: &str = "olm.operatorframework.io/exclude-global-namespace-resolution";
pub const UNPACK_TIMEOUT: &str = "operatorframework.io/bundle-unpack-timeout";
pub const UNPACK_PAUSE: &str = "operatorframework.io/bundle-unpack-min-retry-interval";

pub const CLEANUP_FINALIZER: &str = "operators.coreos.com/csv-cleanup";

/// On a Subscription: the range of versions that it may reach.
pub const PIN: &str = "evenkeel.dev/version";
/// On a Subscription: take up a CSV of its package that belongs to no other.
pub const ADOPT: &str = "evenkeel.dev/adopt";
/// On a Subscription: deleting it uninstalls the operator.
pub const UNINSTALL: &str = "evenkeel.dev/uninstall-on-delete";
/// On an OperatorGroup: a Manual Subscription holds up no Automatic one.
pub const SEPARATE_APPROVAL: &str = "evenkeel.dev/separate-approval";

pub fn is_set(meta: &evenkeel_model::Meta, annotation: &str) -> bool {
    meta.annotations.get(annotation) == Some("true")
}
