//! Reads the ranges from the command line.

use clap::ArgAction;
use evenkeel_kube_api::flags::{FlagError, boolean};
use ipnet::IpNet;

use super::pool::Pool;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct IpamFlags {
    /// Give each node a range of --cluster-cidr for its pods
    #[arg(long, default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) allocate_node_cidrs: bool,
    /// The range of all pods, or one of each family
    #[arg(long, default_value = "", value_name = "CIDRS")]
    cluster_cidr: String,
    /// The range of Services, or one of each family, which no node gets
    #[arg(long, default_value = "", value_name = "CIDRS")]
    service_cluster_ip_range: String,
    /// The prefix length of a node's range, in a cluster of one family
    #[arg(long, default_value_t = 0, value_name = "BITS")]
    node_cidr_mask_size: u8,
    /// The prefix length of a node's IPv4 range; 24 if not set
    #[arg(long, default_value_t = 0, value_name = "BITS")]
    node_cidr_mask_size_ipv4: u8,
    /// The prefix length of a node's IPv6 range; 64 if not set
    #[arg(long, default_value_t = 0, value_name = "BITS")]
    node_cidr_mask_size_ipv6: u8,
    /// Only RangeAllocator is supported
    #[arg(long, default_value = "RangeAllocator", value_name = "TYPE")]
    cidr_allocator_type: String,
}

fn is_ipv6(net: &IpNet) -> bool {
    net.addr().is_ipv6()
}

fn ranges(flag: &str, text: &str) -> Result<Vec<IpNet>, FlagError> {
    let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
    let parse = |part: &str| {
        part.parse().map_err(|_| FlagError(format!("{flag}: {part:?} is not a range such as 10.244.0.0/16")))
    };
    let ranges = parts.map(parse).collect::<Result<Vec<IpNet>, _>>()?;
    match &ranges[..] {
        [] | [_] => Ok(ranges),
        [first, second] if is_ipv6(first) != is_ipv6(second) => Ok(ranges),
        _ => Err(FlagError(format!("{flag} takes one range, or one IPv4 and one IPv6 range"))),
    }
}

impl IpamFlags {
    pub(super) fn services(&self) -> Result<Vec<IpNet>, FlagError> {
        ranges("--service-cluster-ip-range", &self.service_cluster_ip_range)
    }

    pub(super) fn pools(&self) -> Result<Vec<Pool>, FlagError> {
        let clusters = ranges("--cluster-cidr", &self.cluster_cidr)?;
        let (any, ipv4, ipv6) =
            (self.node_cidr_mask_size, self.node_cidr_mask_size_ipv4, self.node_cidr_mask_size_ipv6);
        let faults = [
            (
                self.cidr_allocator_type != "RangeAllocator",
                "--cidr-allocator-type: only RangeAllocator is supported",
            ),
            (clusters.is_empty(), "--allocate-node-cidrs needs --cluster-cidr"),
            (
                any != 0 && (clusters.len() > 1 || ipv4 != 0 || ipv6 != 0),
                "--node-cidr-mask-size goes with neither two families nor --node-cidr-mask-size-ipv4 and -ipv6",
            ),
            (
                ipv4 != 0 && clusters.iter().all(is_ipv6),
                "--node-cidr-mask-size-ipv4 needs an IPv4 --cluster-cidr",
            ),
            (
                ipv6 != 0 && !clusters.iter().any(is_ipv6),
                "--node-cidr-mask-size-ipv6 needs an IPv6 --cluster-cidr",
            ),
        ];
        if let Some((_, fault)) = faults.iter().find(|(present, _)| *present) {
            return Err(FlagError((*fault).to_owned()));
        }
        let pool = |cluster: IpNet| {
            let (chosen, default) = if is_ipv6(&cluster) { (ipv6, 64) } else { (ipv4, 24) };
            let prefix = [any, chosen].into_iter().find(|prefix| *prefix != 0).unwrap_or(default);
            Pool::new(cluster, prefix)
                .map_err(|fault| FlagError(format!("--cluster-cidr and --node-cidr-mask-size: {fault}")))
        };
        clusters.into_iter().map(pool).collect()
    }
}
