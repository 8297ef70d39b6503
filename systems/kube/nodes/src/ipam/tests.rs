use evenkeel_model::Scene;

use super::*;
use crate::all_nodes;
use crate::lifecycle::Heartbeats;
use crate::testing::*;

fn ipam(arguments: &str) -> Result<Ipam, FlagError> {
    Ipam::new(&flags(&format!("--allocate-node-cidrs {arguments}")).ipam)
}

fn put(scene: &mut Scene, name: &str, ranges: &[&str]) -> Key {
    scene.put::<Node>(json!({"metadata": {"name": name}, "spec": {"podCIDRs": ranges}}))
}

/// Each node of the plan with its ranges.
fn offers(plan: &Plan) -> Vec<String> {
    let offers = plan.writes().map(|it| format!("{} {}", it.target.name, it.body()["spec"]["podCIDRs"]));
    offers.map(|text| text.replace(['"', '[', ']'], "")).collect()
}

#[test]
fn held_and_service_ranges_are_passed_over() {
    let ipam = ipam("--cluster-cidr=10.1.0.0/16,fd00::/56 --service-cluster-ip-range=10.1.2.0/25").unwrap();
    let mut scene = scene();
    put(&mut scene, "wide", &["10.001.0.0/23", "fd00::/64"]);
    put(&mut scene, "foreign", &["192.168.0.0/24"]);
    put(&mut scene, "a", &[]);
    put(&mut scene, "b", &[]);
    let plan = scene.plan(&ipam, &all_nodes());
    assert_eq!(offers(&plan), ["a 10.1.3.0/24,fd00:0:0:1::/64", "b 10.1.4.0/24,fd00:0:0:2::/64"]);
    carry_out(&mut scene, &plan);
    assert!(scene.plan(&ipam, &all_nodes()).is_quiet());
}

#[test]
fn a_range_whose_write_may_still_land_goes_to_no_other_node() {
    let (ipam, mut scene) = (ipam("--cluster-cidr=10.1.0.0/16").unwrap(), scene());
    put(&mut scene, "b", &[]);
    assert_eq!(offers(&scene.plan(&ipam, &all_nodes())), ["b 10.1.0.0/24"]);
    put(&mut scene, "a", &[]);
    assert_eq!(offers(&scene.plan(&ipam, &all_nodes())), ["a 10.1.1.0/24", "b 10.1.0.0/24"]);
}

#[test]
fn exhaustion_is_reported_for_as_long_as_it_lasts() {
    let (ipam, mut scene) = (ipam("--cluster-cidr=10.1.0.0/24").unwrap(), scene());
    let holder = put(&mut scene, "holder", &["10.1.0.0/24"]);
    let late = put(&mut scene, "late", &[]);
    for events in [1, 0, 1] {
        let plan = scene.plan(&ipam, &all_nodes());
        assert_eq!(plan.events.len(), events);
        scene.now = plan.wake.unwrap();
    }
    scene.remove(&holder);
    assert_eq!(offers(&scene.plan(&ipam, &all_nodes())), ["late 10.1.0.0/24"]);

    scene.change(&late, &readiness("True"));
    let why = |scene: &mut Scene| causes(&scene.plan(&Heartbeats(flags("").lifecycle), &late));
    assert_eq!(why(&mut scene), "");
    scene.answer(|_| Ok(r#"{"items": [{"involvedObject": {"uid": "uid-late"}}]}"#.into()));
    assert!(why(&mut scene).starts_with("CIDRNotAvailable"));
}

#[test]
fn the_free_ranges_are_those_that_touch_nothing() {
    let (cluster, mut random) = ("10.0.4.0/22".parse::<IpNet>().unwrap(), fastrand::Rng::with_seed(1));
    let pool = Pool::new(cluster, 25).unwrap();
    let all: Vec<_> = cluster.subnets(25).unwrap().collect();
    for _ in 0..500 {
        let mut draw =
            || IpNet::new([10, 0, random.u8(0..12), random.u8(..)].into(), random.u8(21..29)).unwrap();
        let taken = [draw(), draw(), draw()];
        let last = random.usize(..all.len());
        let in_turn = all[last + 1..].iter().chain(&all[..=last]).copied();
        let free = in_turn.filter(|range| !taken.iter().any(|it| it.contains(range) || range.contains(it)));
        assert!(pool.free(&taken, Some(&all[last])).eq(free), "{taken:?}");
    }
}

#[test]
fn flags_that_cannot_work_are_refused() {
    for (arguments, complaint) in [
        ("", "needs --cluster-cidr"),
        ("--cluster-cidr=10.0.0.0", "is not a range"),
        ("--cluster-cidr=10.0.0.0/16,10.1.0.0/16", "one IPv4 and one IPv6"),
        ("--cluster-cidr=10.0.0.0/25", "not /24"),
        ("--cluster-cidr=fd00::/32", "/32 to /48"),
        ("--cluster-cidr=10.0.0.0/16,fd00::/56 --node-cidr-mask-size=24", "neither two families"),
        ("--cluster-cidr=10.0.0.0/16 --node-cidr-mask-size-ipv6=64", "needs an IPv6"),
        ("--cluster-cidr=10.0.0.0/16 --cidr-allocator-type=CloudAllocator", "only RangeAllocator"),
    ] {
        let error = ipam(arguments).err().expect(arguments).0;
        assert!(error.contains(complaint), "{error}");
    }
    assert!(Ipam::new(&flags("--cluster-cidr=junk").ipam).unwrap().triggers().is_empty());
}
