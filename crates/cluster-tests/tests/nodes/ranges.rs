//! Pod ranges.

use super::*;

#[test]
fn ranges_are_given_out_and_taken_back_as_upstream() {
    PATIENT.differential(|ns| {
        let ranges_of = |name: &str| {
            ns.wait_for("nodes", name, |it| it["spec"]["podCIDRs"].is_array())["spec"]["podCIDRs"].clone()
        };
        let add_bare = |suffix| add(ns, merged(node(ns, suffix, "True"), json!({"spec": null})));
        let holder = add(ns, node(ns, "holder", "True"));
        wait_for_node_event(ns, &holder, "RegisteredNode");
        let first = add_bare("first");
        // Upstream polls, and reports the removal only of a node that it has seen.
        wait_for_node_event(ns, &first, "RegisteredNode");
        let mut given = vec![ranges_of(&first), ranges_of(&add_bare("second"))];

        let late = add_bare("late");
        let complaint = wait_for_node_event(ns, &late, "CIDRNotAvailable");
        explains(ns, &late, "no range for its pods");
        ns.delete("nodes", &first);
        wait_for_node_event(ns, &first, "RemovingNode");
        if ns.is_upstream() {
            // Ends its backoff.
            ns.patch("nodes", &late, json!({"metadata": {"labels": {"touched": ""}}}));
        }
        given.push(ranges_of(&late));
        if !ns.is_upstream() {
            let expected = [
                ["10.244.1.0/24", "fd00:244:0:1::/64"],
                ["10.244.3.0/24", "fd00:244:0:2::/64"],
                ["10.244.1.0/24", "fd00:244:0:3::/64"],
            ];
            assert_eq!(json!(given), json!(expected));
        }
        // Upstream skips a range whenever it tries a node twice, so only the set is comparable.
        let mut ipv4: Vec<_> = given[..2].iter().map(|ranges| ranges[0].to_string()).collect();
        ipv4.sort();
        json!({"ipv4": ipv4, "reused": given[2][0] == given[0][0], "complaint": complaint})
    });
}
