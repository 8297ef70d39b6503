//! Lets a clap command take its arguments as Go's pflag does, and every flag of upstream's.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, Command};
use evenkeel_kube_api::flags::boolean;

/// Flags of upstream's that have no bearing here: they tune its workers, caches and logs, or are for
/// cloud controllers. Each takes a value.
const IGNORED: &str = "allow-metric-labels allow-metric-labels-manifest cloud-config cloud-provider
    cluster-name concurrent-cron-job-syncs concurrent-daemonset-syncs concurrent-deployment-syncs
    concurrent-endpoint-syncs concurrent-ephemeralvolume-syncs concurrent-gc-syncs
    concurrent-horizontal-pod-autoscaler-syncs concurrent-job-syncs concurrent-namespace-syncs
    concurrent-rc-syncs concurrent-replicaset-syncs concurrent-resource-quota-syncs
    concurrent-service-endpoint-syncs concurrent-service-syncs concurrent-serviceaccount-token-syncs
    concurrent-statefulset-syncs concurrent-ttl-after-finished-syncs
    concurrent-validating-admission-policy-status-syncs controller-start-interval disabled-metrics
    external-cloud-volume-plugin flex-volume-plugin-dir http2-max-streams-per-connection
    kube-api-content-type log-flush-frequency log-json-info-buffer-size log-text-info-buffer-size
    min-resync-period mirroring-concurrent-service-endpoint-syncs node-sync-period
    route-reconciliation-period show-hidden-metrics-for-version vmodule";

const IGNORED_SWITCHES: &str = "allow-untagged-cloud authentication-tolerate-lookup-failure
    configure-cloud-routes contention-profiling
    disable-http2-serving log-json-split-stream log-text-split-stream permit-address-sharing profiling";

/// Flags whose effect an admin may miss, so that giving one is logged.
const UNSUPPORTED: &str = "attach-detach-reconcile-sync-period emulated-version endpoint-updates-batch-period
    endpointslice-updates-batch-period leader-migration-config logging-format
    mirroring-endpointslice-updates-batch-period namespace-sync-period tls-sni-cert-key";

const UNSUPPORTED_SWITCHES: &str = "disable-attach-detach-reconcile-sync enable-hostpath-provisioner
    enable-leader-migration unsupported-kube-api-over-localhost";

pub struct Parsed {
    pub matches: ArgMatches,
    /// Flags that were given, and that do something upstream but nothing here.
    pub unsupported: Vec<&'static str>,
}

/// `arguments` do not include the program's name.
pub fn parse(command: Command, arguments: impl IntoIterator<Item = OsString>) -> Result<Parsed, clap::Error> {
    let undeclared = |names: &'static str| {
        names.split_whitespace().filter(|name| find(&command, name).is_none()).collect::<Vec<_>>()
    };
    let [ignored, ignored_switches, unsupported, unsupported_switches] =
        [IGNORED, IGNORED_SWITCHES, UNSUPPORTED, UNSUPPORTED_SWITCHES].map(undeclared);
    let hidden = |name: &&'static str| Arg::new(*name).long(*name).hide(true);
    let command = command
        .no_binary_name(true)
        .args_override_self(true)
        .args(ignored.iter().chain(&unsupported).map(hidden))
        .args(ignored_switches.iter().chain(&unsupported_switches).map(hidden).map(switch));
    let arguments = respell(&command, arguments.into_iter());
    let matches = command.try_get_matches_from(arguments)?;
    let given = unsupported.into_iter().filter(|name| matches.contains_id(name));
    let turned_on = unsupported_switches.into_iter().filter(|name| matches.get_one(name) == Some(&true));
    Ok(Parsed { unsupported: given.chain(turned_on).collect(), matches })
}

fn switch(flag: Arg) -> Arg {
    flag.value_parser(boolean).num_args(0..=1).require_equals(true).default_missing_value("true")
}

fn find<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|flag| flag.get_long() == Some(name))
}

/// Writes each long flag as `--name=value`, with dashes for underscores.
fn respell(command: &Command, mut arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut respelt: Vec<OsString> = Vec::new();
    while let Some(argument) = arguments.next() {
        let long = argument.to_str().and_then(|text| text.strip_prefix("--"));
        let known = long.and_then(|long| {
            let (name, value) =
                long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
            Some((find(command, &name.replace('_', "-"))?, value.map(OsString::from)))
        });
        let Some((flag, value)) = known else {
            // Upstream lets empty arguments pass, which is what an unset variable in a script leaves.
            respelt.extend((!argument.is_empty()).then_some(argument));
            continue;
        };
        let name = format!("--{}", flag.get_long().unwrap_or_default());
        let needs_value = flag.get_action().takes_values() && !flag.is_require_equals_set();
        match value.or_else(|| needs_value.then(|| arguments.next())?) {
            None => respelt.push(name.into()),
            // For upstream, an empty file name or address range is one that was not given.
            Some(value) if value.is_empty() && needs_value && flag.get_default_values().is_empty() => {
                if !matches!(flag.get_action(), ArgAction::Append) {
                    respelt.retain(|earlier| !earlier.to_string_lossy().starts_with(&format!("{name}=")));
                }
            }
            Some(value) => respelt.push([format!("{name}=").into(), value].into_iter().collect()),
        }
    }
    respelt
}
