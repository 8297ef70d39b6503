//! Pulls from a real registry. A scripted one stands in only for token services and storage hosts.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use evenkeel_harness::{Layer, Page, Pushed, Registry, Visit, WebServer, json};
use evenkeel_images::*;
use evenkeel_model::{Probe, Refusal};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::start);

fn source(name: &str, secret: &str) -> Source {
    Source::new(name.parse().unwrap(), &PullSecrets::parse(secret.as_bytes()).unwrap())
}

fn pull(name: &str) -> Pull {
    Pull::new(source(name, "{}"))
}

fn push(layers: &[Vec<u8>]) -> Pushed {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    REGISTRY.push_layers(&format!("layers/{}", COUNT.fetch_add(1, Ordering::Relaxed)), "v1", layers, &[])
}

fn texts(image: &Image) -> Vec<String> {
    image.files.iter().map(|(path, content)| format!("{path}={}", String::from_utf8_lossy(content))).collect()
}

/// The folder `m` of an image of these layers.
fn unpack<const N: usize>(layers: [Layer; N]) -> Result<Vec<String>, Refusal> {
    pull(&push(&layers.map(Layer::gzip)).by_tag).folder("/m").run_blocking().map(|image| texts(&image))
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Refusal>, code: u16, words: &str) {
    let refusal = result.unwrap_err();
    assert!(refusal.code == code && refusal.message.contains(words), "{refusal:?}");
}

#[tokio::test]
async fn folders_and_labels_are_read_by_tag_and_by_digest() {
    let files = [("./m/a", "1"), ("/m/sub/b", "2"), ("m-not/c", "3"), ("configs/d", "4"), ("bin/e", "5")];
    let pushed = REGISTRY.push("team/app", "v1", files, &[("where", "/configs/")]);
    for name in [&pushed.by_tag, &pushed.by_digest] {
        let pull =
            pull(name).folder("/m").folder("absent").folder_from_label("where").folder_from_label("none");
        let image = Arc::new(pull).fetch().await.unwrap();
        assert_eq!(texts(&image), ["configs/d=4", "m/a=1", "m/sub/b=2"]);
        assert_eq!(image.files_in("/m/").map(|(name, _)| name).collect::<Vec<_>>(), ["a", "sub/b"]);
        assert_eq!((image.digest.as_str(), image.is_multi_arch), (&*pushed.digest, false));
        assert_eq!(image.labels["where"], "/configs/");
    }
    assert_eq!(pull(&pushed.by_tag).folder("/").run().await.unwrap().files.len(), 5);

    let moved = REGISTRY.push("team/app", "v1", [("m/a", "new")], &[]);
    let resolve = Arc::new(Resolve::new(source(&pushed.by_tag, "{}")));
    assert_eq!(resolve.fetch().await.unwrap().as_str(), moved.digest);
    assert_refused(pull(&pushed.by_tag.replace(":v1", ":v2")).run().await, 404, "team/app:v2");
}

#[test]
fn an_index_gives_the_image_of_the_architecture() {
    let [arm, amd] = ["arm64", "amd64"].map(|name| REGISTRY.push("multi", name, [("m/a", name)], &[]));
    let index = REGISTRY.push_index("multi", "v1", &[("arm64", &arm), ("amd64", &amd)]);
    let read = |architecture| pull(&index.by_tag).folder("m").architecture(architecture).run_blocking();
    let image = read("amd64").unwrap();
    assert_eq!(texts(&image), ["m/a=amd64"]);
    assert_eq!((image.digest.as_str(), image.is_multi_arch), (&*index.digest, true));
    assert_refused(read("s390x"), 422, "only for [linux/arm64, linux/amd64]");
}

#[test]
fn every_compression_is_read() {
    let zstd = |bytes: &[u8]| compress_to_vec(bytes, CompressionLevel::Fastest);
    let layer = |name: &str| Layer::new().file(&format!("m/{name}"), name);
    let chunked = layer("chunked").plain();
    let skippable = [0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 7, 7].to_vec();
    let chunked = [zstd(&chunked[..700]), skippable.clone(), zstd(&chunked[700..]), skippable].concat();
    let empty = Layer::new().gzip();
    let pushed =
        push(&[layer("gzip").gzip(), layer("plain").plain(), zstd(&layer("zstd").plain()), chunked, empty]);
    let image = pull(&pushed.by_tag).folder("m").run_blocking().unwrap();
    assert_eq!(texts(&image), ["m/chunked=chunked", "m/gzip=gzip", "m/plain=plain", "m/zstd=zstd"]);
}

#[test]
fn upper_layers_replace_and_hide() {
    let paths = ["a", "b", "b2", "gone/c", "opaque/d", "to-file/e", "to-folder", "twice"];
    let lower = paths.iter().fold(Layer::new(), |layer, path| layer.file(&format!("m/{path}"), "old"));
    let upper = [
        "a",
        ".wh.b",
        ".wh.gone",
        "opaque/+",
        "opaque/.wh..wh..opq",
        "to-file",
        "to-folder/f",
        "twice",
        ".wh.twice",
    ];
    let upper =
        upper.iter().fold(Layer::new().folder("m/"), |layer, path| layer.file(&format!("m/{path}"), "new"));
    assert_eq!(
        unpack([lower, upper]).unwrap(),
        ["m/a=new", "m/b2=old", "m/opaque/+=new", "m/to-file=new", "m/to-folder/f=new", "m/twice=new"]
    );
    for whiteout in [".wh.m", ".wh..wh..opq"] {
        assert!(unpack([Layer::new().file("m/a", ""), Layer::new().file(whiteout, "")]).unwrap().is_empty());
    }
}

#[test]
fn links_are_followed_inside_the_image() {
    let lower = Layer::new()
        .file("etc/passwd", "the image's")
        .file("lib/shared", "first")
        .file("data/a", "a")
        .hard_link("data/hard", "lib/shared")
        .symbolic_link("data/absolute", "/etc/passwd")
        .symbolic_link("data/relative", "../data/a")
        .symbolic_link("unrelated", "../../outside")
        .symbolic_link("m", "data");
    let upper = Layer::new().file("lib/shared", "second").file("m/through", "t");
    assert_eq!(
        unpack([lower, upper]).unwrap(),
        ["m/a=a", "m/absolute=the image's", "m/hard=first", "m/relative=a", "m/through=t"]
    );
}

#[test]
fn paths_that_escape_and_links_to_nowhere_are_refused() {
    for (layer, words) in [
        (Layer::new().file("../x", ""), "escapes"),
        (Layer::new().file("m/../etc/x", ""), "escapes"),
        (Layer::new().hard_link("m/x", "../x"), "escapes"),
        (Layer::new().symbolic_link("m/x", "../../x"), "escapes"),
        (Layer::new().symbolic_link("up", "..").file("up/x", ""), "escapes"),
        (Layer::new().symbolic_link("m/x", "/etc/passwd"), "no file"),
        (Layer::new().hard_link("m/x", "y"), "no file"),
        (Layer::new().symbolic_link("m/x", "x"), "loop"),
        (Layer::new().symbolic_link("m/x", "."), "loop"),
    ] {
        assert_refused(unpack([layer]), 422, words);
    }
    let pushed = REGISTRY.push("label", "v1", [("a", "")], &[("where", "../etc")]);
    assert_refused(pull(&pushed.by_tag).folder_from_label("where").run_blocking(), 422, "escapes");
}

#[test]
fn limits_are_refused() {
    let layer = Layer::new().file("base", vec![0; 1 << 20]).file("m/a", [0; 600]).symbolic_link("m/b", "a");
    let (pushed, usual) = (push(&[layer.gzip()]), Limits::default());
    let read = |limits| pull(&pushed.by_tag).folder("m").limits(limits).run_blocking();
    assert_eq!(read(Limits { kept_bytes: 1300, kept_files: 3, ..usual }).unwrap().files.len(), 2);
    assert_refused(
        read(Limits { download_bytes: 100, ..usual }),
        413,
        "download is larger than the limit of 100",
    );
    assert_refused(read(Limits { unpacked_bytes: 1 << 20, ..usual }), 413, "limit of 1 MiB");
    assert_refused(read(Limits { kept_files: 1, ..usual }), 413, "files and links");
    for kept_bytes in [500, 1000] {
        assert_refused(read(Limits { kept_bytes, ..usual }), 413, "folders to read");
    }
    assert_refused(unpack([Layer::new().file(&"x".repeat(5000), "")]), 413, "paths");
    assert_refused(unpack([Layer::new().file(&"x".repeat(2 << 20), "")]), 422, "header");

    // The size in a header is enough: this layer ends there.
    let mut header = tar::Header::new_gnu();
    header.set_path("m/huge").unwrap();
    header.set_size(1 << 30);
    header.set_cksum();
    let huge = push(&[header.as_bytes().to_vec()]);
    assert_refused(pull(&huge.by_tag).folder("m").run_blocking(), 413, "512 MiB");
}

#[test]
fn whatever_does_not_match_its_digest_is_refused() {
    let layer = Layer::new().file("m/a", "tamper-1").plain();
    let image = REGISTRY.push_layers("tampered", "v1", std::slice::from_ref(&layer), &[("a", "tamper-1")]);
    let index = REGISTRY.push_index("tampered", "all", &[("amd64", &image)]);
    let manifest: serde_json::Value =
        serde_json::from_slice(&fs::read(REGISTRY.stored_file(&image.digest)).unwrap()).unwrap();
    let read = || pull(&index.by_digest).architecture("amd64").folder("m").run_blocking();
    for (digest, from, to) in [
        (&*Registry::digest_of(&layer), "tamper-1", "tamper-2"),
        (manifest["config"]["digest"].as_str().unwrap(), "tamper-1", "tamper-2"),
        (&image.digest, "{", "{ "),
        (&index.digest, "{", "{ "),
    ] {
        let file = REGISTRY.stored_file(digest);
        let honest = fs::read_to_string(&file).unwrap();
        fs::write(&file, honest.replace(from, to)).unwrap();
        assert_refused(read(), 422, &format!("{digest} does not match"));
        fs::write(&file, honest).unwrap();
    }
    assert!(read().is_ok());
    assert_refused(
        pull(&push(&[vec![b'x'; 2000]]).by_tag).folder("m").run_blocking(),
        422,
        "cannot be unpacked",
    );
}

#[test]
fn a_private_image_needs_its_login_and_is_a_probe_of_its_own() {
    let registry = Registry::start_with_login();
    let name = registry.push("private", "v1", [("m/a", "1")], &[]).by_tag;
    let wrong =
        json!({format!("{}/private", registry.host()): {"username": "x", "password": "hunter2"}}).to_string();
    let pulls =
        ["{}", &wrong, &registry.pull_secret()].map(|secret| Pull::new(source(&name, secret)).folder("m"));
    assert_refused(pulls[0].run_blocking(), 401, "no pull secret has a login");
    assert_refused(pulls[1].run_blocking(), 401, "no login of the pull secret was accepted");
    assert_eq!(texts(&pulls[2].run_blocking().unwrap()), ["m/a=1"]);

    let hasher = RandomState::new();
    let [none, bad, good] = pulls.each_ref().map(|pull| hasher.hash_one(pull));
    assert!(none != bad && bad != good && good != none);

    let both = [&wrong, &registry.pull_secret()].map(|secret| PullSecrets::parse(secret.as_bytes()).unwrap());
    assert!(
        Resolve::new(Source::new(name.parse().unwrap(), &both.into_iter().collect())).run_blocking().is_ok()
    );

    registry.kill();
    assert_refused(pulls[2].run_blocking(), 0, "cannot read");
}

/// What the real registry has stored under the digest that ends a path.
fn stored(visit: &Visit) -> Page {
    let digest = visit.path.rsplit('/').next().unwrap();
    Page::ok(fs::read(REGISTRY.stored_file(digest)).unwrap())
}

/// A TLS registry that wants a new token for each request, and redirects blobs to `storage`.
fn pull_with_tokens(storage: &WebServer) -> (Result<Image, Refusal>, Vec<Visit>) {
    let pushed = push(&[Layer::new().file("m/a", "1").gzip()]);
    let issued = AtomicUsize::new(0);
    let tokens = WebServer::start(move |visit| match visit.header("authorization") {
        Some("Basic bWU6cHc=") => {
            Page::ok(json!({"access_token": issued.fetch_add(1, Ordering::Relaxed).to_string()}).to_string())
        }
        _ => Page::status(401),
    });
    let challenge = format!(r#"Bearer scope="a,b", realm="{}/token",service="the registry""#, tokens.url);
    let (storage, used) = (storage.url.clone(), AtomicUsize::new(0));
    let registry = WebServer::start_with_tls(move |visit| {
        if visit.header("authorization") != Some(&format!("Bearer {}", used.load(Ordering::Relaxed))) {
            return Page::status(401).header("www-authenticate", &challenge);
        }
        used.fetch_add(1, Ordering::Relaxed);
        match visit.path.contains("/blobs/") {
            true => Page::status(307).header("location", &format!("{storage}{}", visit.path)),
            false => stored(visit),
        }
    });
    let host = registry.url.trim_start_matches("https://");
    let source =
        source(&format!("{host}/app@{}", pushed.digest), &json!({host: {"auth": "bWU6cHc="}}).to_string());
    let network = Network { ca_bundle: registry.certificate, ..Network::default() };
    (Pull::new(source.network(network)).folder("m").run_blocking(), tokens.visits())
}

#[test]
fn tokens_are_renewed_and_never_reach_the_storage_host() {
    let storage = WebServer::start(stored);
    let (image, token_requests) = pull_with_tokens(&storage);
    assert_eq!(texts(&image.unwrap()), ["m/a=1"]);
    assert_eq!(token_requests.len(), 3);
    assert_eq!(token_requests[0].path, "/token?service=the+registry&scope=repository%3Aapp%3Apull");
    assert!(storage.visits().iter().all(|visit| visit.header("authorization").is_none()));

    let asking =
        WebServer::start(|_| Page::status(401).header("www-authenticate", r#"Bearer realm="/steal""#));
    assert_refused(pull_with_tokens(&asking).0, 401, "answered 401");
    assert!(asking.visits().iter().all(|visit| visit.header("authorization").is_none()));
}

#[test]
fn random_layers_stack_as_a_file_system_does() {
    for seed in 0..10 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let (mut expected, mut layers) = (BTreeMap::<String, usize>::new(), Vec::new());
        for number in 0..3 {
            let mut layer = Layer::new();
            for _ in 0..8 {
                let parent = (0..dice.usize(..3))
                    .fold("m".to_owned(), |path, _| path + ["/a", "/a.b"][dice.usize(..2)]);
                let name = ["a", "a.b", "c"][dice.usize(..3)];
                let path = format!("{parent}/{name}");
                let within = |inner: &str, outer: &str| format!("{inner}/").starts_with(&format!("{outer}/"));
                let entry = match dice.u8(..8) {
                    0 => {
                        expected
                            .retain(|old, made| *made == number || *old == parent || !within(old, &parent));
                        format!("{parent}/.wh..wh..opq")
                    }
                    1 | 2 => {
                        expected.retain(|old, made| *made == number || !within(old, &path));
                        format!("{parent}/.wh.{name}")
                    }
                    _ => {
                        expected.retain(|old, _| !within(old, &path) && !within(&path, old));
                        expected.insert(path.clone(), number);
                        path
                    }
                };
                layer = layer.file(&entry, number.to_string());
            }
            layers.push(layer.gzip());
        }
        let expected: Vec<_> = expected.iter().map(|(path, number)| format!("{path}={number}")).collect();
        assert_eq!(
            texts(&pull(&push(&layers).by_tag).folder("m").run_blocking().unwrap()),
            expected,
            "seed {seed}"
        );
    }
}
