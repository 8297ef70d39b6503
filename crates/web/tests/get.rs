use evenkeel_harness::{Page, WebServer};
use evenkeel_web::{Get, Network};

#[test]
fn a_query_stays_text_and_the_token_is_sent() {
    let server = WebServer::start(|_| Page::ok("graph"));
    let get =
        Get::new(format!("{}/graph?a=1", server.url)).query("channel", "x&y=#z").accept("a/b").bearer("t\n");
    assert_eq!(get.run_blocking().unwrap(), b"graph");
    let visit = &server.visits()[0];
    assert_eq!(visit.path, "/graph?a=1&channel=x%26y%3D%23z");
    assert_eq!((visit.header("accept"), visit.header("authorization")), (Some("a/b"), Some("Bearer t")));
}

#[test]
fn credentials_follow_a_redirect_only_on_their_own_host() {
    let other = WebServer::start(|_| Page::ok("moved"));
    let elsewhere = other.url.clone();
    let server = WebServer::start(move |visit| {
        Page::status(307).header("location", if visit.path == "/" { "/next" } else { &elsewhere })
    });
    assert_eq!(Get::new(&server.url).bearer("t").run_blocking().unwrap(), b"moved");
    assert_eq!(server.visits()[1].header("authorization"), Some("Bearer t"));
    assert_eq!(other.visits()[0].header("authorization"), None);
}

#[test]
fn failures_have_codes_and_no_secrets() {
    let server = WebServer::start(|visit| match &visit.path[..2] {
        "/a" => Page::ok("12345"),
        "/b" => Page::status(200).header("content-length", "99999999999"),
        "/c" => Page::status(302).header("location", "/c"),
        "/d" => Page::ok("1").header("content-length", "2"),
        _ => Page::status(404),
    });
    let address = server.url.replace("//", "//me:hunter2@");
    for (path, code) in [("a", 413), ("b", 413), ("c", 400), ("d", 0), ("e", 404)] {
        let get = Get::new(format!("{address}/{path}?key=hunter2")).bearer("hunter2").max_bytes(4);
        let refusal = get.run_blocking().unwrap_err();
        assert_eq!(refusal.code, code, "{refusal}");
        assert!(!format!("{refusal:?} {get:?}").contains("hunter2"));
    }
    assert_eq!(Get::new(format!("{}/a", server.url)).max_bytes(5).run_blocking().unwrap(), b"12345");
    let split = Get::new(&server.url).bearer("hunter2\r\nx: y").run_blocking().unwrap_err();
    assert!(split.code != 404 && !split.message.contains("hunter2"), "{split}");
}

#[test]
fn a_server_is_trusted_through_the_bundle() {
    let server = WebServer::start_with_tls(|_| Page::ok("safe"));
    let get = |bundle: &str| {
        Get::new(&server.url)
            .network(Network { ca_bundle: bundle.into(), ..Network::default() })
            .run_blocking()
    };
    assert!(get("").is_err());
    assert!(get("nonsense").unwrap_err().message.contains("CA bundle"));
    assert!(server.visits().is_empty());
    assert_eq!(get(&server.certificate).unwrap(), b"safe");
}

#[test]
fn a_remote_host_is_left_to_the_proxy() {
    let proxy = WebServer::start(|_| Page::status(403));
    let network = Network { https_proxy: proxy.url.clone(), ..Network::default() };
    assert!(Get::new("https://updates.invalid/").bearer("t").network(network).run_blocking().is_err());
    let visit = &proxy.visits()[0];
    assert_eq!((visit.path.as_str(), visit.header("authorization")), ("updates.invalid:443", None));
}
