//! Which TCP addresses a process listens on.

use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};

const LISTENING: &str = "0A";

/// Panics on an IPv6 listener, which the sandbox never opens.
pub fn listeners(pid: u32) -> Vec<SocketAddrV4> {
    let open_files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let open_files: Vec<_> = open_files.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
    let tables =
        ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let listener = |line: &str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let socket = format!("socket:[{}]", columns[9]);
        (columns[3] == LISTENING && open_files.iter().any(|file| *file == *socket))
            .then(|| address(columns[1]))
    };
    let mut found: Vec<_> =
        tables.iter().flat_map(|table| table.lines().skip(1)).filter_map(listener).collect();
    // The table can repeat a line while other sockets come and go.
    found.sort();
    found.dedup();
    found
}

fn address(hex: &str) -> SocketAddrV4 {
    let (host, port) = hex.split_once(':').unwrap();
    assert_eq!(host.len(), 8, "an IPv6 listener: {hex}");
    let host = Ipv4Addr::from(u32::from_str_radix(host, 16).unwrap().to_ne_bytes());
    SocketAddrV4::new(host, u16::from_str_radix(port, 16).unwrap())
}
