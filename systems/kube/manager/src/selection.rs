//! `--controllers`: upstream's names and aliases, and which controllers a list turns on.

use evenkeel_kube_api::flags::{FlagError, Gates};

use self::Standing::{Off, On, OnOpenShift, Unsupported};

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    On,
    /// Not part of `*`.
    Off,
    OnOpenShift,
    /// Upstream runs it only with this gate, which is off by default.
    Unsupported(&'static str),
}

/// Each name without its `-controller`, and its alias if it has one.
const KNOWN: &[(&str, Option<&str>, Standing)] = &[
    ("bootstrap-signer", Some("bootstrapsigner"), Off),
    ("certificatesigningrequest-approving", Some("csrapproving"), On),
    ("certificatesigningrequest-cleaner", Some("csrcleaner"), On),
    ("certificatesigningrequest-signing", Some("csrsigning"), On),
    ("cloud-node-lifecycle", Some("cloud-node-lifecycle"), On),
    ("clusterrole-aggregation", Some("clusterrole-aggregation"), On),
    ("cronjob", Some("cronjob"), On),
    ("daemonset", Some("daemonset"), On),
    ("deployment", Some("deployment"), On),
    ("device-taint-eviction", None, Unsupported("DRADeviceTaints")),
    ("disruption", Some("disruption"), On),
    ("endpoints", Some("endpoint"), On),
    ("endpointslice", Some("endpointslice"), On),
    ("endpointslice-mirroring", Some("endpointslicemirroring"), On),
    ("ephemeral-volume", Some("ephemeral-volume"), On),
    ("garbage-collector", Some("garbagecollector"), On),
    ("horizontal-pod-autoscaler", Some("horizontalpodautoscaling"), On),
    ("job", Some("job"), On),
    ("kube-apiserver-serving-clustertrustbundle-publisher", None, Unsupported("ClusterTrustBundle")),
    ("legacy-serviceaccount-token-cleaner", Some("legacy-service-account-token-cleaner"), On),
    ("namespace", Some("namespace"), On),
    ("node-ipam", Some("nodeipam"), On),
    ("node-lifecycle", Some("nodelifecycle"), On),
    ("node-route", Some("route"), On),
    ("persistentvolume-attach-detach", Some("attachdetach"), On),
    ("persistentvolume-binder", Some("persistentvolume-binder"), On),
    ("persistentvolume-expander", Some("persistentvolume-expander"), On),
    ("persistentvolume-protection", Some("pv-protection"), On),
    ("persistentvolumeclaim-protection", Some("pvc-protection"), On),
    ("pod-garbage-collector", Some("podgc"), On),
    ("podcertificaterequest-cleaner", None, Unsupported("PodCertificateRequest")),
    ("replicaset", Some("replicaset"), On),
    ("replicationcontroller", Some("replicationcontroller"), On),
    ("resourceclaim", Some("resource-claim-controller"), On),
    ("resourcequota", Some("resourcequota"), On),
    ("root-ca-certificate-publisher", Some("root-ca-cert-publisher"), On),
    ("selinux-warning", None, Off),
    ("service-ca-certificate-publisher", Some("service-ca-cert-publisher"), OnOpenShift),
    ("service-cidr", None, On),
    ("service-lb", Some("service"), On),
    ("serviceaccount", Some("serviceaccount"), On),
    ("serviceaccount-token", Some("serviceaccount-token"), On),
    ("statefulset", Some("statefulset"), On),
    ("storage-version-migrator", Some("svm"), Unsupported("StorageVersionMigrator")),
    ("storageversion-garbage-collector", Some("storage-version-gc"), Unsupported("StorageVersionAPI")),
    ("taint-eviction", None, On),
    ("token-cleaner", Some("tokencleaner"), Off),
    ("ttl", Some("ttl"), On),
    ("ttl-after-finished", Some("ttl-after-finished"), On),
    ("validatingadmissionpolicy-status", None, On),
    ("volumeattributesclass-protection", None, On),
];

const SUFFIX: &str = "-controller";

pub struct Selection {
    /// In the order given: a name from [`KNOWN`], and whether it is turned on.
    mentions: Vec<(&'static str, bool)>,
    has_star: bool,
    on_openshift: bool,
}

impl Selection {
    pub fn new(list: &[String], gates: &Gates, on_openshift: bool) -> Result<Self, FlagError> {
        let named = list.iter().filter(|entry| !["*", ""].contains(&entry.as_str()));
        let selection = Self {
            mentions: named.map(|entry| mention(entry)).collect::<Result<_, _>>()?,
            has_star: list.iter().any(|entry| entry == "*"),
            on_openshift,
        };
        for (name, _, standing) in KNOWN {
            let Unsupported(gate) = standing else { continue };
            let asked_by = match selection.mentioned(name) {
                Some(true) => "Take it out of --controllers".to_owned(),
                None if selection.has_star && gates.enabled(gate, false) => {
                    format!(
                        "The feature gate {gate} asks for it. To run without it, add -{name}{SUFFIX} to --controllers"
                    )
                }
                _ => continue,
            };
            return Err(FlagError(format!("{name}{SUFFIX} is unsupported. {asked_by}")));
        }
        Ok(selection)
    }

    /// A controller that upstream lacks is part of `*`.
    pub fn includes(&self, full_name: &str) -> bool {
        let name = full_name.strip_suffix(SUFFIX).unwrap_or(full_name);
        let standing = KNOWN.iter().find(|(known, ..)| *known == name).map_or(On, |(.., standing)| *standing);
        let in_star = standing == On || (standing == OnOpenShift && self.on_openshift);
        self.mentioned(name).unwrap_or(self.has_star && in_star)
    }

    /// The first mention wins.
    fn mentioned(&self, name: &str) -> Option<bool> {
        self.mentions.iter().find(|(mentioned, _)| *mentioned == name).map(|(_, on)| *on)
    }
}

fn mention(entry: &str) -> Result<(&'static str, bool), FlagError> {
    let given = entry.strip_prefix('-').unwrap_or(entry);
    let known = KNOWN
        .iter()
        .find(|(name, alias, _)| given.strip_suffix(SUFFIX) == Some(name) || *alias == Some(given));
    let (name, ..) = known.ok_or_else(|| {
        FlagError(format!("--controllers: {given:?} is not a known controller; --help lists them"))
    })?;
    Ok((name, !entry.starts_with('-')))
}

pub fn help() -> String {
    let names = |wanted: fn(Standing) -> bool| {
        let matching = KNOWN.iter().filter(|(.., standing)| wanted(*standing));
        matching.map(|(name, ..)| format!("{name}{SUFFIX}")).collect::<Vec<_>>().join(", ")
    };
    format!(
        "The controllers to run: '*' for the usual ones, 'NAME' to add one, '-NAME' to leave one out. \
         Upstream's aliases work too.\n\nUsual: {}\n\nUsual on OpenShift: {}\n\nOnly by name: {}\n\nUnsupported: {}",
        names(|standing| standing == On),
        names(|standing| standing == OnOpenShift),
        names(|standing| standing == Off),
        names(|standing| matches!(standing, Unsupported(_))),
    )
}
