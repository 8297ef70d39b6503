use std::process::Command;

use crate::*;

pub fn resolve(arguments: &[&str]) -> Output {
    run(Command::new(evenkeel_program()).args(["olm", "resolve"]).args(arguments))
}

#[test]
fn resolve_shows_what_would_be_installed_and_why() {
    let bundles = [
        Bundle::new("app", "1.0.0").requires("base", "1.0.0"),
        Bundle::new("base", "1.0.0"),
        Bundle::new("base", "2.0.0"),
    ];
    let image = REGISTRY.push_catalog("resolve", &bundles);
    let expected = format!(
        "app.v1.0.0 (channel stable of {image})\n  because it is the best that the subscription allows\n\
         base.v1.0.0 (channel stable of {image})\n  because app.v1.0.0 requires package base 1.0.0\n"
    );
    assert_eq!(resolve(&["app", "--catalog", &image]).success(), expected);

    let folder = tempfile::tempdir().unwrap();
    let documents: String = Bundle::catalog(&bundles, |_| evenkeel_harness::image(1))
        .iter()
        .map(|it| format!("{it}\n"))
        .collect();
    std::fs::write(folder.path().join("catalog.json"), documents).unwrap();
    let from_folder =
        |arguments: &[&str]| resolve(&[arguments, &["--catalog", folder.path().to_str().unwrap()]].concat());
    assert!(from_folder(&["app", "base"]).success().contains("in conflict with the rest: base.v2.0.0"));
    let update: Value =
        serde_json::from_str(&from_folder(&["base", "--installed", "base.v1.0.0", "-o", "json"]).success())
            .unwrap();
    assert_eq!(update["install"][0]["bundle"], "base.v2.0.0");
    let conflict = from_folder(&["app", "base@2.x"]);
    assert!(conflict.code == 1 && conflict.stdout.contains("only one of"), "{conflict:?}");
    assert!(from_folder(&["base/beta"]).stdout.contains("Set spec.channel to one of: stable."));
    assert!(
        resolve(&["app", "--catalog", "no-such-folder"])
            .only_error()
            .contains("neither a folder nor an image")
    );
}
