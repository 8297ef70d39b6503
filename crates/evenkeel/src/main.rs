//! The controllers of a Kubernetes control plane, in one quiet program.

fn main() {}
