//! What a process has used, from Linux's `/proc`.

use std::time::Duration;

use evenkeel_harness::Cluster;

fn read(pid: u32, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/{file}")).expect("a running process, on Linux")
}

/// User and system time of all threads.
pub fn cpu(pid: u32) -> Duration {
    let stat = read(pid, "stat");
    // The program's name comes first, and may hold spaces.
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let ticks: f64 = after_name.split_whitespace().skip(11).take(2).flat_map(str::parse::<f64>).sum();
    Duration::from_secs_f64(ticks / rustix::param::clock_ticks_per_second() as f64)
}

pub fn apiserver_cpu(cluster: &Cluster) -> Duration {
    cpu(cluster.control_plane().apiserver_pid().expect("a running API server"))
}

pub fn resident_kib(pid: u32) -> u64 {
    status_kib(pid, "VmRSS:")
}

pub fn peak_resident_kib(pid: u32) -> u64 {
    status_kib(pid, "VmHWM:")
}

fn status_kib(pid: u32, field: &str) -> u64 {
    let status = read(pid, "status");
    let value = status.split_whitespace().skip_while(|&word| word != field).nth(1);
    value.and_then(|value| value.parse().ok()).expect("a process that has not exited")
}
