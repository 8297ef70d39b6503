//! Tests of upstream's real data are reported as ignored where that is absent.

fn main() {
    const DATA: &str = "../../../shared/upstream";
    println!("cargo::rustc-check-cfg=cfg(upstream_data)");
    if std::path::Path::new(DATA).is_dir() {
        println!("cargo::rustc-cfg=upstream_data");
    }
    println!("cargo::rerun-if-changed={DATA}");
}
