//! Stands in for metrics-server and the adapters: canned answers on loopback, behind real APIServices.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, OnceLock};
use std::thread;

use evenkeel_harness::*;
use parking_lot::Mutex;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub const RESOURCE: &str = "metrics.k8s.io/v1beta1";
pub const CUSTOM: &str = "custom.metrics.k8s.io/v1beta2";
pub const EXTERNAL: &str = "external.metrics.k8s.io/v1beta1";

/// By path and query.
type Answers = Arc<Mutex<BTreeMap<String, Value>>>;

pub struct MetricsApi {
    port: u16,
    answers: Answers,
}

impl MetricsApi {
    /// The cluster's server, registered for this group and version.
    pub fn serving(ns: &Namespace, api: &str) -> &'static Self {
        static SERVERS: [OnceLock<MetricsApi>; 2] = [const { OnceLock::new() }; 2];
        let server = SERVERS[usize::from(ns.is_upstream())].get_or_init(Self::start);
        let discovery = json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api, "resources": [
            {"name": "samples", "singularName": "", "namespaced": true, "kind": "Sample", "verbs": ["get"]},
        ]});
        server.answers.lock().insert(format!("/apis/{api}"), discovery);
        let (group, version) = api.split_once('/').unwrap();
        let name = format!("{version}.{group}");
        ns.within("kube-system").apply(json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": "metrics"},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        }));
        ns.apply(json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": name}, "spec": {
            "group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"namespace": "kube-system", "name": "metrics", "port": server.port}, "insecureSkipTLSVerify": true,
        }}));
        ns.wait_for_condition("apiservices", &name, "Available", "True");
        server
    }

    /// `rest` follows the namespace in the path, and ends with the exact query.
    pub fn answer(&self, ns: &Namespace, api: &str, rest: &str, items: Vec<Value>) {
        let kind = match api {
            RESOURCE => "PodMetricsList",
            CUSTOM => "MetricValueList",
            _ => "ExternalMetricValueList",
        };
        let list = json!({"apiVersion": api, "kind": kind, "metadata": {}, "items": items});
        self.answers.lock().insert(format!("/apis/{api}/namespaces/{}/{rest}", ns.name()), list);
    }

    fn start() -> Self {
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which a test can do without")]
        let tls = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = Arc::new(tls.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), answers: Answers::default() };
        let answers = server.answers.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (stream, answers) =
                    (StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket), answers.clone());
                thread::spawn(move || serve(BufReader::new(stream), &answers));
            }
        });
        server
    }
}

fn serve(
    mut stream: BufReader<StreamOwned<ServerConnection, TcpStream>>,
    answers: &Answers,
) -> io::Result<()> {
    loop {
        let head: Vec<_> =
            (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
        let target = target.replace("%2A", "*").replace("?timeout=32s", "");
        let (code, body) = match answers.lock().get(&target) {
            Some(answer) => (200, answer.to_string()),
            None => (404, json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 404, "reason": "NotFound", "message": target}).to_string()),
        };
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        stream.get_mut().write_all(format!("HTTP/1.1 {code} -\r\n{headers}\r\n\r\n{body}").as_bytes())?;
        stream.get_mut().flush()?;
    }
}
