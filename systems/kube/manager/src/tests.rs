use std::collections::BTreeSet;
use std::ffi::OsString;

use clap::{Args, Command, FromArgMatches};

use crate::{ControllerFlags, Purpose, gates, pflag};

fn parse(line: &[&str]) -> Result<pflag::Parsed, clap::Error> {
    pflag::parse(ControllerFlags::augment_args(Command::new("test")), line.iter().map(OsString::from))
}

fn selected(line: &[&str]) -> Result<BTreeSet<&'static str>, String> {
    let flags = ControllerFlags::from_arg_matches(&parse(line).unwrap().matches).unwrap();
    let controllers = flags.controllers(Purpose::Observing).map_err(|error| error.0)?;
    Ok(controllers.iter().map(|it| it.identity().name.trim_end_matches("-controller")).collect())
}

#[test]
fn the_star_leaves_out_what_is_off_by_default() {
    let usual = selected(&[]).unwrap();
    assert!(usual.contains("serviceaccount"));
    for off in ["bootstrap-signer", "token-cleaner", "selinux-warning", "service-ca-certificate-publisher"] {
        assert!(!usual.contains(off), "{off}");
    }
    let kubeadm = selected(&["--controllers=*,bootstrapsigner,tokencleaner"]).unwrap();
    assert_eq!(&kubeadm - &usual, BTreeSet::from(["bootstrap-signer", "token-cleaner"]));
}

#[test]
fn lists_accumulate_and_the_first_mention_wins() {
    let line =
        ["--controllers", "-serviceaccount,csrcleaner", "--controllers=serviceaccount-controller,route"];
    assert_eq!(selected(&line).unwrap(), BTreeSet::from(["certificatesigningrequest-cleaner"]));
    assert!(selected(&["--controllers="]).unwrap().is_empty());
}

#[test]
fn an_unknown_or_unsupported_controller_is_named() {
    assert!(selected(&["--controllers=*,-nope"]).unwrap_err().contains("\"nope\" is not a known controller"));
    for asking in ["--controllers=svm", "--feature-gates=kube:StorageVersionMigrator=true"] {
        assert!(
            selected(&[asking])
                .unwrap_err()
                .starts_with("storage-version-migrator-controller is unsupported")
        );
    }
    assert!(selected(&["--feature-gates=StorageVersionMigrator=true", "--controllers=*,-svm"]).is_ok());
}

#[test]
fn gates_take_a_prefix_and_go_booleans() {
    let set = gates(&["A=true", " kube:B = 0", "", "A=F"].map(String::from)).unwrap();
    assert_eq!(
        (set.enabled("A", true), set.enabled("B", true), set.enabled("C", true)),
        (false, false, true)
    );
    for wrong in ["A", "A=yes", "=true", "other:A=true"] {
        assert!(gates(&[wrong.into()]).is_err(), "{wrong}");
    }
}

#[test]
fn flags_are_read_as_pflag_reads_them() {
    let value = |line: &[&str], id| {
        let matches = parse(line).unwrap().matches;
        matches.get_raw(id).and_then(|mut values| Some(values.next()?.to_str()?.to_owned()))
    };
    assert_eq!(value(&["--root-ca-file=a", "", "--root_ca_file", "-b_c"], "root_ca_file").unwrap(), "-b_c");
    assert_eq!(value(&["--root-ca-file=a", "--root-ca-file="], "root_ca_file").unwrap(), "");
    assert_eq!(value(&["--openshift-config=a", "--openshift-config", ""], "openshift_config"), None);
    assert!(parse(&["--profiling", "--contention-profiling=F", "--concurrent-gc-syncs", "3"]).is_ok());
    for wrong in [&["--profiling", "false"][..], &["--cluster-signing-duration="], &["--cluster-name"]] {
        assert!(parse(wrong).is_err(), "{wrong:?}");
    }
}

#[test]
fn a_flag_whose_effect_is_missing_is_reported() {
    let line = ["--emulated-version=1.33", "--enable-leader-migration=false", "--cluster-name=a"];
    assert_eq!(parse(&line).unwrap().unsupported, ["emulated-version"]);
}
