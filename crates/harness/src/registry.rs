//! A real image registry on loopback, and images to put in it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evenkeel_sandbox::{ChildProcess, cache_folder, find_on_path};
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::programs::run;
use crate::scratch::Scratch;
use crate::wait::poll;

/// The name of both the program and its Debian package.
const PROGRAM: &str = "docker-registry";
const USER: &str = "tester";
const PASSWORD: &str = "test-password";
const PASSWORD_BCRYPT: &str = "$2a$04$EvenkeelTestRegistry0uMjUHu8gPQ1wZbZOFQl/QbuWyY2stiKa";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

/// CNCF Distribution, speaking plain HTTP. It ends when dropped, or with this process.
pub struct Registry {
    process: ChildProcess,
    scratch: Scratch,
    host: String,
    agent: ureq::Agent,
}

/// An image or index in a [`Registry`].
#[derive(Clone, Debug)]
pub struct Pushed {
    /// `127.0.0.1:port/name:tag`
    pub by_tag: String,
    /// `127.0.0.1:port/name@sha256:..`
    pub by_digest: String,
    pub digest: String,
    descriptor: Value,
}

impl Registry {
    /// One that anybody may read.
    pub fn start() -> Self {
        Self::launch(false)
    }

    /// One that asks for the login in [`Self::pull_secret`].
    pub fn start_with_login() -> Self {
        Self::launch(true)
    }

    fn launch(needs_login: bool) -> Self {
        let scratch = Scratch::within(&std::env::temp_dir());
        let [storage, users, config, log] =
            ["storage", "users", "config.yaml", "log"].map(|name| scratch.path().join(name));
        let mut settings = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": storage}},
            "http": {"addr": "127.0.0.1:0", "secret": "for-tests"},
        });
        if needs_login {
            fs::write(&users, format!("{USER}:{PASSWORD_BCRYPT}\n")).expect("a password file");
            settings["auth"] = json!({"htpasswd": {"realm": "tests", "path": users}});
        }
        fs::write(&config, settings.to_string()).expect("a configuration file");
        let mut command = Command::new(program());
        // It would take any REGISTRY_* variable for a setting.
        command.env_clear().arg("serve").arg(config);
        let process = ChildProcess::spawn(PROGRAM, command, &log).expect("a registry");
        let host = poll("the registry to listen", || {
            if let Some(failure) = process.failure() {
                panic!("{failure}");
            }
            let log = fs::read_to_string(&log).unwrap_or_default();
            let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('"'));
            address.map(|(host, _)| host.to_owned()).ok_or_else(|| log.clone())
        });
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        Self { process, scratch, host, agent }
    }

    /// `127.0.0.1:port`
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The text of a `.dockerconfigjson` with this registry's login.
    pub fn pull_secret(&self) -> String {
        json!({"auths": {&self.host: {"auth": login()}}}).to_string()
    }

    /// An image of one gzip layer. `files` are paths and contents.
    pub fn push(
        &self,
        name: &str,
        tag: &str,
        files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
        labels: &[(&str, &str)],
    ) -> Pushed {
        let layer =
            files.into_iter().fold(Layer::new(), |layer, (path, content)| layer.file(path.as_ref(), content));
        self.push_layers(name, tag, &[layer.gzip()], labels)
    }

    /// An image of any layers, the lowest first, stored as given. See [`Layer`].
    pub fn push_layers(&self, name: &str, tag: &str, layers: &[Vec<u8>], labels: &[(&str, &str)]) -> Pushed {
        let labels: Value = labels.iter().copied().collect();
        let config = json!({
            "architecture": "amd64",
            "os": "linux",
            "config": {"Labels": labels},
            "rootfs": {"type": "layers", "diff_ids": layers.iter().map(|layer| diff_id(layer)).collect::<Value>()},
        });
        let config =
            self.push_blob(name, "application/vnd.oci.image.config.v1+json", config.to_string().as_bytes());
        let push_layer = |layer: &Vec<u8>| {
            let compression = match layer[..] {
                [0x1f, 0x8b, ..] => "+gzip",
                [0x28, 0xb5, ..] => "+zstd",
                _ => "",
            };
            self.push_blob(name, &format!("application/vnd.oci.image.layer.v1.tar{compression}"), layer)
        };
        let layers: Value = layers.iter().map(push_layer).collect();
        self.push_manifest(
            name,
            tag,
            &json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers}),
        )
    }

    /// A multi-arch index of images in the repository `name`, each with its architecture.
    pub fn push_index(&self, name: &str, tag: &str, images: &[(&str, &Pushed)]) -> Pushed {
        let entry = |(architecture, image): &(&str, &Pushed)| {
            let mut descriptor = image.descriptor.clone();
            descriptor["platform"] = json!({"os": "linux", "architecture": architecture});
            descriptor
        };
        let manifests: Value = images.iter().map(entry).collect();
        self.push_manifest(
            name,
            tag,
            &json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}),
        )
    }

    /// Any manifest that has a `mediaType`, and whose blobs are there.
    pub fn push_manifest(&self, name: &str, tag: &str, manifest: &Value) -> Pushed {
        let (media_type, text) = (manifest["mediaType"].as_str().expect("a mediaType"), manifest.to_string());
        self.send(
            "PUT",
            &format!("http://{}/v2/{name}/manifests/{tag}", self.host),
            media_type,
            text.as_bytes(),
        );
        let digest = Self::digest_of(text.as_bytes());
        Pushed {
            by_tag: format!("{}/{name}:{tag}", self.host),
            by_digest: format!("{}/{name}@{digest}", self.host),
            descriptor: json!({"mediaType": media_type, "digest": digest, "size": text.len()}),
            digest,
        }
    }

    /// Gives the blob's descriptor.
    pub fn push_blob(&self, name: &str, media_type: &str, content: &[u8]) -> Value {
        let (digest, binary) = (Self::digest_of(content), "application/octet-stream");
        let upload =
            self.send("POST", &format!("http://{}/v2/{name}/blobs/uploads/", self.host), binary, &[]);
        self.send("PUT", &format!("{upload}&digest={digest}"), binary, content);
        json!({"mediaType": media_type, "digest": digest, "size": content.len()})
    }

    pub fn digest_of(content: &[u8]) -> String {
        format!("sha256:{}", hex::encode(ring::digest::digest(&ring::digest::SHA256, content)))
    }

    /// The file that holds a blob or manifest, for a test to damage.
    pub fn stored_file(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        self.scratch.path().join(format!("storage/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    /// Ends the registry, so that pulls fail.
    pub fn kill(&self) {
        self.process.kill();
    }

    /// Gives the answer's `Location`.
    fn send(&self, method: &str, url: &str, media_type: &str, body: &[u8]) -> String {
        let request = http::Request::builder().method(method).uri(url).header("content-type", media_type);
        let request =
            request.header("authorization", format!("Basic {}", login())).body(body).expect("a request");
        let mut response = self.agent.run(request).expect("the registry's answer");
        let text = response.body_mut().read_to_string().unwrap_or_default();
        assert!(response.status().is_success(), "{method} {url}: {} {text}", response.status());
        response.headers()["location"].to_str().expect("a location").to_owned()
    }
}

fn login() -> String {
    BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"))
}

/// The digest of the unpacked layer, where it is gzip or plain.
fn diff_id(layer: &[u8]) -> String {
    let mut plain = Vec::new();
    let is_gzip = io::copy(&mut flate2::read::MultiGzDecoder::new(layer), &mut plain).is_ok();
    Registry::digest_of(if is_gzip { &plain } else { layer })
}

/// A layer's archive. Paths are written as given, so they may be whiteouts, or escape.
pub struct Layer(tar::Builder<Vec<u8>>);

impl Default for Layer {
    fn default() -> Self {
        Self::new()
    }
}

impl Layer {
    pub fn new() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, path, "", content.as_ref())
    }

    pub fn folder(self, path: &str) -> Self {
        self.entry(EntryType::Directory, path, "", &[])
    }

    pub fn symbolic_link(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, path, target, &[])
    }

    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Link, path, target, &[])
    }

    /// An archive that breaks off after the header of one file of this size.
    pub fn declaring(path: &str, bytes: u64) -> Vec<u8> {
        let mut header = Header::new_ustar();
        header.set_path(path).expect("a short path");
        header.set_size(bytes);
        header.set_cksum();
        header.as_bytes().to_vec()
    }

    pub fn plain(self) -> Vec<u8> {
        self.0.into_inner().expect("an archive")
    }

    pub fn gzip(self) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&self.plain()).and_then(|()| encoder.finish()).expect("a gzip stream")
    }

    fn entry(mut self, kind: EntryType, path: &str, target: &str, content: &[u8]) -> Self {
        let names = [("path", path.as_bytes()), ("linkpath", target.as_bytes())];
        self.0.append_pax_extensions(names.into_iter().filter(|(_, name)| !name.is_empty())).expect("a name");
        let mut header = Header::new_ustar();
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(content.len() as u64);
        self.0.append_data(&mut header, "named-above", content).expect("an entry");
        self
    }
}

/// From `PATH`, else from Debian's package, which is unpacked into the user's cache once and needs no root.
fn program() -> &'static Path {
    static FOUND: LazyLock<PathBuf> = LazyLock::new(|| {
        find_on_path(PROGRAM).unwrap_or_else(|| {
            let cached = cache_folder().expect("a cache folder").join(PROGRAM);
            if !cached.is_file() {
                download(&cached);
            }
            cached
        })
    });
    &FOUND
}

fn download(destination: &Path) {
    /// Package lists of its own serve a machine that has none, and leave the system's alone.
    const SCRIPT: &str = r#"
        own="-o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD/cache"
        apt-get -qq download "$1" || { mkdir -p lists/partial cache && apt-get -qq $own update && apt-get -qq $own download "$1"; } &&
        dpkg-deb -x ./*.deb . && mv "usr/bin/$1" "$2""#;
    let cache = destination.parent().expect("a cache folder");
    let work = fs::create_dir_all(cache).and_then(|()| tempfile::tempdir_in(cache)).expect("a cache folder");
    let mut command = Command::new("sh");
    command.args(["-c", SCRIPT, "sh", PROGRAM]).arg(destination).current_dir(&work);
    let output = crate::with_patience(crate::secs(600), || run(&mut command));
    assert!(
        output.code == 0,
        "these tests need an image registry, and apt-get could not fetch one: install CNCF Distribution 2.8, \
         and put its program on PATH as {PROGRAM}\n{}",
        output.stderr
    );
}
