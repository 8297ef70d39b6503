//! One address family's pod ranges, numbered from the start of the cluster's range.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use ipnet::IpNet;

/// The most bits that may number IPv6 ranges.
const IPV6_RANGE_BITS: u8 = 16;

#[derive(Debug)]
pub struct Pool {
    pub cluster: IpNet,
    node_prefix: u8,
}

fn bounds(net: &IpNet) -> (u128, u128) {
    match net {
        IpNet::V4(net) => (net.network().to_bits().into(), net.broadcast().to_bits().into()),
        IpNet::V6(net) => (net.network().to_bits(), net.broadcast().to_bits()),
    }
}

impl Pool {
    pub fn new(cluster: IpNet, node_prefix: u8) -> Result<Self, String> {
        let widest = cluster.prefix_len();
        let narrowest = match cluster {
            IpNet::V4(_) => 32,
            IpNet::V6(_) => (widest + IPV6_RANGE_BITS).min(128),
        };
        if !(widest.max(1)..=narrowest).contains(&node_prefix) {
            return Err(format!(
                "{cluster} can be split into ranges of /{widest} to /{narrowest}, not /{node_prefix}"
            ));
        }
        Ok(Self { cluster: cluster.trunc(), node_prefix })
    }

    fn host_bits(&self) -> u8 {
        self.cluster.max_prefix_len() - self.node_prefix
    }

    /// The numbers of the ranges that `net` touches.
    fn touched_by(&self, net: &IpNet) -> Option<Range<u64>> {
        let ((base, top), (first, last)) = (bounds(&self.cluster), bounds(net));
        let number = |address: u128| ((address - base) >> self.host_bits()) as u64;
        let overlaps = self.cluster.contains(net) || net.contains(&self.cluster);
        overlaps.then(|| number(first.max(base))..number(last.min(top)) + 1)
    }

    fn range(&self, number: u64) -> IpNet {
        let start = bounds(&self.cluster).0 + (u128::from(number) << self.host_bits());
        let address = match self.cluster {
            IpNet::V4(_) => Ipv4Addr::from_bits(start as u32).into(),
            IpNet::V6(_) => Ipv6Addr::from_bits(start).into(),
        };
        IpNet::new_assert(address, self.node_prefix)
    }

    /// The ranges that touch none of `taken`. They start after `last` and wrap around, so that a
    /// range that was just given back, and may still be routed, is the last to be used again.
    pub fn free(&self, taken: &[IpNet], last: Option<&IpNet>) -> impl Iterator<Item = IpNet> + use<'_> {
        let mut taken: Vec<_> = taken.iter().filter_map(|net| self.touched_by(net)).collect();
        taken.sort_by_key(|numbers| numbers.start);
        let (mut gaps, mut next) = (Vec::new(), 0);
        for numbers in taken {
            gaps.push(next..numbers.start);
            next = next.max(numbers.end);
        }
        gaps.push(next..1 << (self.node_prefix - self.cluster.prefix_len()));
        let start = last.and_then(|last| self.touched_by(last)).map_or(0, |numbers| numbers.end);
        let later = gaps.clone().into_iter().flat_map(move |gap| gap.start.max(start)..gap.end);
        let earlier = gaps.into_iter().flat_map(move |gap| gap.start..gap.end.min(start));
        later.chain(earlier).map(|number| self.range(number))
    }
}
