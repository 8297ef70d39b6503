//! Downloading the pinned packages into the user's cache folder, once.
//!
//! A package's folder gets its final name only when it is complete, so an interrupted run leaves
//! nothing that a later one would trust. A lock makes concurrent runs share one download.

use std::env;
use std::fs::{self, File, TryLockError};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig};
use ring::digest;
use ureq::tls::RootCerts;

use super::packages::{PLATFORM, Package};
use super::unpack::unpack;

/// Names a mirror of conda-forge.
const CHANNEL_VARIABLE: &str = "EVENKEEL_CONDA_CHANNEL";
const OWN_SERVERS_HINT: &str = "put etcd, kube-apiserver, kube-scheduler and kubectl on PATH, or in \
                                the folder that KUBEBUILDER_ASSETS names";
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);
const BODY_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// Several times the largest package.
const MAX_PACKAGE_BYTES: u64 = 256 << 20;

/// The folders that hold the packages' programs.
pub(super) fn fetch(packages: &[Package]) -> Result<Vec<PathBuf>> {
    let (os, arch) = (env::consts::OS, env::consts::ARCH);
    ensure!(
        (os, arch) == ("linux", "x86_64"),
        "servers can be downloaded for linux on x86_64 only, and this is {os} on {arch}; {OWN_SERVERS_HINT}"
    );
    let cache = cache_folder()?;
    let channel = channel_url();
    let install = |package: &Package| {
        install(package, &channel, &cache)
            .with_context(|| format!("cannot download {} (to do without, {OWN_SERVERS_HINT})", package.file))
    };
    packages.iter().map(install).collect()
}

/// Where downloads are kept.
pub fn cache_folder() -> Result<PathBuf> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = configured.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("no folder to download the servers to: set HOME or XDG_CACHE_HOME")?.join("evenkeel"))
}

fn channel_url() -> String {
    env::var(CHANNEL_VARIABLE).ok().filter(|url| !url.is_empty()).unwrap_or_else(|| {
        let config = ChannelConfig::default_with_root_dir(PathBuf::new());
        Channel::from_name("conda-forge", &config).base_url.url().to_string()
    })
}

fn install(package: &Package, channel: &str, cache: &Path) -> Result<PathBuf> {
    let folder = cache.join(package.name());
    let complete = || package.programs.iter().all(|program| folder.join(program).is_file());
    if complete() {
        return Ok(folder);
    }
    let lock = lock(cache).with_context(|| format!("cannot use the cache folder {}", cache.display()))?;
    if !complete() {
        let url = format!("{}/{PLATFORM}/{}", channel.trim_end_matches('/'), package.file);
        let mut archive = tempfile::tempfile_in(cache)?;
        download(package, &url, &mut archive)?;
        archive.rewind()?;

        let partial = cache.join("partial");
        for leftover in [&partial, &folder].into_iter().filter(|path| path.exists()) {
            fs::remove_dir_all(leftover)?;
        }
        fs::create_dir(&partial)?;
        unpack(package, archive, &partial)?;
        fs::rename(&partial, &folder)?;
    }
    lock.unlock()?;
    Ok(folder)
}

fn lock(cache: &Path) -> Result<File> {
    fs::create_dir_all(cache)?;
    let lock = File::open(cache)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            eprintln!("Waiting for another download into {}", cache.display());
            lock.lock()?;
        }
        result => result?,
    }
    Ok(lock)
}

fn download(package: &Package, url: &str, archive: &mut File) -> Result<()> {
    eprintln!("Downloading {}", package.file);
    let tls = crate::tls::builder().root_certs(RootCerts::PlatformVerifier);
    let config = ureq::config::Config::builder()
        .tls_config(tls.build())
        .timeout_connect(Some(RESPONSE_TIMEOUT))
        .timeout_recv_response(Some(RESPONSE_TIMEOUT))
        .timeout_recv_body(Some(BODY_TIMEOUT));
    let body = config.build().new_agent().get(url).call()?.into_body();

    let style = ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes} {bytes_per_sec}")?;
    let progress = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    let mut reader = progress.with_style(style).wrap_read(body.into_reader().take(MAX_PACKAGE_BYTES));
    let mut checksum = digest::Context::new(&digest::SHA256);
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = reader.read(&mut buffer)? {
        checksum.update(&buffer[..length]);
        archive.write_all(&buffer[..length])?;
    }
    let found = hex::encode(checksum.finish());
    ensure!(found == package.sha256, "its sha256 is {found}, but {} was expected", package.sha256);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;
    use std::thread;

    use super::*;

    /// A package of two programs, of which one is wanted.
    fn package() -> (Package, Vec<u8>) {
        let mut tar = tar::Builder::new(bzip2::write::BzEncoder::new(Vec::new(), Default::default()));
        for path in ["bin/other", "bin/tool"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(path.len() as u64);
            tar.append_data(&mut header, path, path.as_bytes()).unwrap();
        }
        let bytes = tar.into_inner().unwrap().finish().unwrap();
        let sha256 = hex::encode(digest::digest(&digest::SHA256, &bytes)).leak();
        (Package { file: "tool-1.tar.bz2", sha256, programs: &["tool"] }, bytes)
    }

    /// A channel that answers one request and is then gone.
    fn serve_once(body: Vec<u8>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
        });
        url
    }

    fn names(folder: &Path) -> Vec<String> {
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    #[test]
    fn concurrent_runs_share_one_download_and_clear_an_interrupted_one() {
        let (package, bytes) = package();
        let (cache, channel) = (tempfile::tempdir().unwrap(), serve_once(bytes));
        fs::create_dir(cache.path().join("partial")).unwrap();
        fs::write(cache.path().join("partial/tool"), "bin/t").unwrap();
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| install(&package, &channel, cache.path()).unwrap());
            }
        });
        assert_eq!(names(cache.path()), ["tool-1"]);
        assert_eq!(names(&cache.path().join("tool-1")), ["tool"]);
        assert_eq!(fs::read_to_string(cache.path().join("tool-1/tool")).unwrap(), "bin/tool");
    }

    #[test]
    fn a_wrong_checksum_leaves_nothing_behind() {
        let (package, mut bytes) = package();
        bytes.push(0);
        let cache = tempfile::tempdir().unwrap();
        let error = install(&package, &serve_once(bytes), cache.path()).unwrap_err().to_string();
        assert!(error.contains(&format!("{} was expected", package.sha256)), "{error}");
        assert!(names(cache.path()).is_empty());
    }
}
