//! Pod ranges.

use super::*;

#[test]
fn ranges_are_given_out_and_taken_back_as_upstream() {
    let given = PATIENT.differential(|ns| {
        let ranges_of = |name: &str| {
            ns.wait_for("nodes", name, |it| it["spec"]["podCIDRs"].is_array())["spec"]["podCIDRs"].clone()
        };
        let add_bare = |suffix| add(ns, merged(node(ns, suffix, "True"), json!({"spec": null})));
        let holder = add(ns, node(ns, "holder", "True"));
        wait_for_node_event(ns, &holder, "RegisteredNode");
        let first = add_bare("first");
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
        json!({"ranges": given, "complaint": complaint})
    });
    let expected = [
        ["10.244.1.0/24", "fd00:244:0:1::/64"],
        ["10.244.3.0/24", "fd00:244:0:2::/64"],
        ["10.244.1.0/24", "fd00:244:0:3::/64"],
    ];
    assert_eq!(given["ranges"], json!(expected));
}
