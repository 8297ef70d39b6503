//! A program of its own, so that no other test's memory counts.
#![cfg(target_os = "linux")]

use std::fs;

use evenkeel_harness::{Layer, Registry};
use evenkeel_images::{Pull, PullSecrets, Source};

fn peak_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn base_layers_are_not_held_in_memory() {
    let registry = Registry::start();
    let mut layers = vec![Layer::new().file("usr/lib/big", vec![7; 32 << 20]).gzip(); 8];
    layers.push(Layer::new().file("m/a", "1").gzip());
    let name = registry.push_layers("big", "v1", &layers, &[]).by_tag;

    // This resets the peak.
    fs::write("/proc/self/clear_refs", "5").unwrap();
    let before = peak_kib();
    let pull = Pull::new(Source::new(name.parse().unwrap(), &PullSecrets::default())).folder("m");
    assert_eq!(pull.run_blocking().unwrap().files.len(), 1);
    let growth = peak_kib().saturating_sub(before);
    println!("256 MiB of layers took {growth} KiB");
    assert!(growth < 16 << 10);
}
