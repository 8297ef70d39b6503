use super::*;

#[test]
fn a_range_in_use_stays_as_under_upstream() {
    if SMALL.shared(Manager::Evenkeel).minor_version() < 33 {
        return eprintln!("skipped: this server has no ServiceCIDRs");
    }
    SMALL.differential(|ns| {
        let name = ns.name();
        // The server would give other tests' Services addresses from an IPv4 range.
        let spec = json!({"cidrs": ["fd00:200::/120"]});
        ns.create(json!({"apiVersion": "networking.k8s.io/v1", "kind": "ServiceCIDR", "metadata": {"name": name}, "spec": spec}));
        ns.wait_for_condition("servicecidrs", name, "Ready", "True");
        let ready = ns.snapshot(&["servicecidrs"]).now();
        let labels = json!({
            "ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io", "ipaddress.kubernetes.io/ip-family": "IPv6",
        });
        ns.create(json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "IPAddress", "metadata": {"name": "fd00:200::5", "labels": labels},
            "spec": {"parentRef": {"resource": "services", "namespace": name, "name": "user"}},
        }));
        ns.delete("servicecidrs", name);
        ns.wait_for_condition("servicecidrs", name, "Ready", "False");
        let terminating = ns.snapshot(&["servicecidrs"]).now();
        ns.delete("ipaddresses", "fd00:200::5");
        ns.wait_until_gone("servicecidrs", name);
        json!([ready, terminating])
    });
}
