use serde_json::{Value, json};

use crate::*;

#[test]
fn ranges_read_as_catalogs_write_them() {
    for (range, inside, outside) in [
        ("0.23.0", "0.23.0+build.7", "0.23.1"),
        (">=1.0.0 <2.0.0", "2.0.0-rc.1", "1.0.0-rc.1"),
        (">= 1.0.0  < 2.0.0", "1.0.0", "2.0.0"),
        ("<1.0.0 || >3.0.0 !3.0.5", "3.0.4", "3.0.5"),
        ("1.2.x", "1.2.9", "1.3.0"),
        (">1.x", "2.0.0", "1.9.0"),
        ("<=1.2.x", "1.2.9", "1.3.0"),
        (">=4.1.0-0", "4.1.0-nightly", "4.0.9"),
    ] {
        let parsed: Range = range.parse().unwrap();
        assert!(parsed.contains(&inside.parse().unwrap()), "{range} lacks {inside}");
        assert!(!parsed.contains(&outside.parse().unwrap()), "{range} holds {outside}");
    }
    for bad in ["", "~1.0.0", "1.0.0 ||", "latest", ">é1"] {
        assert!(bad.parse::<Range>().is_err(), "{bad}");
    }
}

fn package_with(entries: &Value) -> Vec<Value> {
    let bundle = |entry: &Value| {
        let properties = [Property::package("p", "1.0.0")];
        json!({"schema": "olm.bundle", "package": "p", "name": entry["name"], "image": "i", "properties": properties})
    };
    let mut documents: Vec<_> = entries.as_array().unwrap().iter().map(bundle).collect();
    documents.push(json!({"schema": "olm.channel", "package": "p", "name": "c", "entries": entries}));
    documents.push(json!({"schema": "olm.package", "name": "p", "defaultChannel": "c"}));
    documents
}

#[test]
fn a_channel_offers_its_chain_less_what_is_skipped() {
    let entries = json!([{"name": "a"}, {"name": "c", "replaces": "b", "skips": ["b"]}, {"name": "b", "replaces": "a"}]);
    let catalog = from_documents(package_with(&entries)).unwrap();
    let offered: Vec<_> = catalog.packages["p"].channels[0].offered().map(|it| &it.name).collect();
    assert_eq!(offered, ["c", "a"]);
}

#[test]
fn a_broken_catalog_says_what_is_wrong() {
    let error = |entries| from_documents(package_with(&entries)).unwrap_err();
    assert_eq!(
        error(json!([{"name": "a"}, {"name": "b"}])),
        "channel c of package p: it has 2 heads, such as a and b"
    );
    let circle = json!([{"name": "h", "replaces": "a"}, {"name": "a", "replaces": "b"}, {"name": "b", "replaces": "a"}]);
    assert!(error(circle).contains("circle"));
    assert!(error(json!([{"name": "a"}, {"name": "a"}])).contains("declared twice"));
    let file = b"schema: other\n---\nschema: olm.channel\nentries: 7\n";
    assert!(from_files([("c.yaml", &file[..])]).unwrap_err().starts_with("c.yaml:3: "));
}

#[test]
fn constraints_are_met_by_one_operator() {
    let provider = Operator::new(
        "p.v2",
        &[
            Property::package("p", "2.1.0"),
            Property::new("olm.gvk", json!({"group": "g", "version": "v1", "kind": "K"})),
            Property::new("certified", true),
        ],
    );
    let meets = |constraint: Value| {
        let operator = Operator::new("needy", &[Property::new("olm.constraint", constraint)]);
        assert_eq!(operator.fault, None);
        operator.requires[0].is_met_by(&provider)
    };
    let api = json!({"gvk": {"group": "g", "version": "v1", "kind": "K"}});
    let old = json!({"package": {"packageName": "p", "versionRange": "<2.0.0"}});
    assert!(meets(json!({"failureMessage": "m", "any": {"constraints": [old, api]}})));
    assert!(!meets(json!({"all": {"constraints": [old, api]}})));
    assert!(meets(json!({"all": {"constraints": [{"not": {"constraints": [old]}}, api]}})));
    let rule = |rule: &str| meets(json!({"cel": {"rule": rule}}));
    assert!(rule("properties.exists(p, p.type == 'certified')"));
    let newer = "properties.exists(p, p.type == 'olm.package' && semver_compare(p.value.version, '2.0') > 0)";
    assert!(rule(newer) && !rule(&newer.replace("2.0", "2.10")));
    let broken = Operator::new("b", &[Property::new("olm.constraint", json!({"cel": {"rule": "(("}}))]);
    assert!(broken.fault.unwrap().contains("not valid CEL"));
}
