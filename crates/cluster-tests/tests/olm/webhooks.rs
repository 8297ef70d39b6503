//! The simulated nodes run nothing, so a server on loopback plays the operator's pod. Its Service is
//! made an ExternalName beforehand, and it serves the certificate from the operator's Secret.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::*;

struct Pod {
    port: u16,
    tls: Arc<Mutex<Option<Arc<ServerConfig>>>>,
    service: String,
}

impl Pod {
    fn start(ns: &Tenant) -> Self {
        let (listener, service) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), format!("{}-service", ns.name()));
        let spec = json!({"type": "ExternalName", "externalName": "localhost"});
        ns.create(
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": service}, "spec": spec}),
        );
        let pod = Self { port: listener.local_addr().unwrap().port(), tls: Arc::default(), service };
        let tls = pod.tls.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                if let Some(tls) = tls.lock().clone() {
                    std::thread::spawn(move || {
                        answer(BufReader::new(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket)))
                    });
                }
            }
        });
        pod
    }

    fn secret(&self) -> String {
        format!("{}-cert", self.service)
    }

    fn mount(&self, secret: &Value) {
        let file = |name: &str| BASE64_STANDARD.decode(text(&secret["data"][name])).unwrap();
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which a test can do without")]
        let tls = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let (chain, key) = (
            CertificateDer::from_pem_slice(&file("tls.crt")),
            PrivateKeyDer::from_pem_slice(&file("tls.key")),
        );
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        *self.tls.lock() = Some(Arc::new(tls.with_single_cert(vec![chain.unwrap()], key.unwrap()).unwrap()));
    }
}

/// One request, so that each call needs a new handshake. It denies every object, and converts any.
fn answer(mut stream: BufReader<StreamOwned<ServerConnection, TcpStream>>) -> std::io::Result<()> {
    let head: Vec<_> =
        (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body)?;
    let mut review: Value = serde_json::from_slice(&body)
        .unwrap_or(json!({"kind": "APIResourceList", "apiVersion": "v1", "resources": []}));
    let request = review["request"].take();
    let converted = items(&request["objects"])
        .iter()
        .map(|it| merged(it.clone(), json!({"apiVersion": request["desiredAPIVersion"], "converted": true})));
    review["response"] = json!({
        "uid": request["uid"], "allowed": false, "status": {"message": "the operator says no"},
        "result": {"status": "Success"}, "convertedObjects": converted.collect::<Value>(),
    });
    let (body, is_known) = (
        review.to_string(),
        head.first().is_some_and(|line| !line.contains("/openapi") && !line.starts_with("GET /apis ")),
    );
    let headers =
        format!("Content-Type: application/json\r\nConnection: close\r\nContent-Length: {}", body.len());
    write!(stream.get_mut(), "HTTP/1.1 {} -\r\n{headers}\r\n\r\n{body}", if is_known { 200 } else { 404 })?;
    stream.get_mut().flush()
}

/// A Secret's data, with a certificate that is due for renewal after `due`.
fn aged(host: &str, due: Duration) -> Value {
    let (mut params, key) =
        (rcgen::CertificateParams::new([host.to_owned()]).unwrap(), rcgen::KeyPair::generate().unwrap());
    params.not_after = (SystemTime::now() + secs(24 * 3600) + due).into();
    let certificate = BASE64_STANDARD.encode(params.self_signed(&key).unwrap().pem());
    json!({"data": {"tls.crt": certificate, "olmCAKey": certificate, "tls.key": BASE64_STANDARD.encode(key.serialize_pem())}})
}

fn webhook(ns: &Tenant, pod: &Pod, kind: &str) -> Value {
    json!({
        "type": kind, "generateName": format!("check.{}.example.com", ns.name()), "deploymentName": ns.name(),
        "containerPort": pod.port, "webhookPath": "/review", "sideEffects": "None", "admissionReviewVersions": ["v1"],
    })
}

#[test]
fn the_api_server_calls_a_webhook_before_and_after_its_certificate_rotates() {
    let (ns, elsewhere) = (Tenant::new(), Tenant::new());
    let (name, pod) = (ns.name(), Pod::start(&ns));
    let rule = json!({"apiGroups": [format!("{name}.example.com")], "apiVersions": ["v1"], "resources": ["widgets"], "operations": ["CREATE"]});
    let definitions = [merged(webhook(&ns, &pod, "ValidatingAdmissionWebhook"), json!({"rules": [rule]}))];
    let bundles = ["1.0.0", "2.0.0"]
        .map(|it| ns.bundle(it).patched(json!({"spec": {"webhookdefinitions": definitions}})));
    let csv = ns.install(&bundles[..1], json!({}));
    let days = |field: &str| {
        text(&csv["status"][field]).parse::<jiff::Timestamp>().unwrap().as_second() as f64 / 86_400.0
    };
    assert_eq!((days("certsRotateAt") - days("certsLastUpdated")).round(), 729.0);
    assert_eq!(ns.list("replicasets", "").len(), 1);
    let template = || ns.get("deployments", name)["spec"]["template"].take();
    assert!(template().to_string().contains("/tmp/k8s-webhook-server/serving-certs"));
    let is_called = || {
        let path = format!("{}?dryRun=All", ns.path(&ns.widgets(), ""));
        ns.request("POST", &path, widget(name, "w", json!({}))).text.contains("the operator says no")
    };
    pod.mount(&ns.get("secrets", &pod.secret()));
    eventually("the webhook to be called", is_called);
    elsewhere.create(widget(name, "unwatched", json!({})));

    let old = ns.patch("secrets", &pod.secret(), aged(&format!("{}.{name}.svc", pod.service), secs(4)));
    pod.mount(&old);
    let new = ns.wait_for("secrets", &pod.secret(), |it| it["data"]["tls.crt"] != old["data"]["tls.crt"]);
    ns.wait_for("deployments", name, |it| {
        it["spec"]["template"]["metadata"]["annotations"]["olmcahash"]
            == new["metadata"]["annotations"]["olmcahash"]
    });
    assert!(reasons(&ns.wait_for_csv(bundles[0].name(), "Succeeded")).contains(&"NeedsCertRotation"));
    eventually("a pod with the old certificate to be called", is_called);
    pod.mount(&new);
    eventually("a pod with the new certificate to be called", is_called);

    ns.offer(&bundles);
    ns.wait_for_csv(bundles[1].name(), "Succeeded");
    ns.wait_until_gone("csv", bundles[0].name());
    let configurations =
        || ns.list("validatingwebhookconfigurations", &format!("olm.owner.namespace={name}")).len();
    assert!(is_called() && configurations() == 1);
    ns.delete("subscriptions", name);
    ns.delete("csv", bundles[1].name());
    eventually_eq(configurations, 0);
}

#[test]
fn an_api_service_and_a_conversion_webhook_are_registered() {
    let ns = Tenant::on(&APART);
    let _olm = olm_for(&APART, &[ns.name()]).start();
    let (name, pod, group) = (ns.name(), Pod::start(&ns), format!("served.{}.example.com", ns.name()));
    let mut definition = crd("Widget", &format!("{name}.example.com"));
    let v1 = definition["spec"]["versions"][0].take();
    definition["spec"]["versions"] = json!([v1, merged(v1.clone(), json!({"name": "v2", "storage": false}))]);
    let api = json!({"name": "gadgets", "group": group, "version": "v1", "kind": "Gadget", "deploymentName": name, "containerPort": pod.port});
    let bundle = ns.bundle("1.0.0").with(definition.clone()).patched(json!({"spec": {
        "installModes": [{"type": "AllNamespaces", "supported": true}], "apiservicedefinitions": {"owned": [api]},
        "webhookdefinitions": [merged(webhook(&ns, &pod, "ConversionWebhook"), json!({"conversionCRDs": [ns.widgets()]}))],
    }}));
    ns.add_group(json!({}));
    ns.subscribe(name, &ns.offer(std::slice::from_ref(&bundle)), json!({}));
    pod.mount(&ns.wait_for("secrets", &pod.secret(), |_| true));
    ns.wait_for_csv(&ns.csv("1.0.0"), "Succeeded");
    assert_eq!(ns.request("GET", &format!("/apis/{group}/v1"), Value::Null).code, 200);
    assert!(ns.within("kube-system").find("rolebindings", &format!("{}-auth-reader", pod.service)).is_some());

    let path = |version: &str| format!("/apis/{name}.example.com/{version}/namespaces/{name}/widgets");
    assert_eq!(ns.request("POST", &path("v1"), widget(name, "w", json!({}))).code, 201);
    eventually("the object to be converted", || {
        ns.request("GET", &format!("{}/w", path("v2")), Value::Null).body["converted"] == true
    });

    // The next version converts nothing, and says so.
    let definition = merged(definition, json!({"spec": {"conversion": {"strategy": "None"}}}));
    let next = json!({"metadata": {"name": ns.csv("2.0.0")}, "spec": {"version": "2.0.0", "webhookdefinitions": null}});
    ns.offer(&[bundle.clone(), bundle.with(definition).patched(next)]);
    ns.wait_for_csv(&ns.csv("2.0.0"), "Succeeded");
    assert_eq!(ns.get("crd", &ns.widgets())["spec"]["conversion"]["strategy"], "None");
    ns.wait_until_gone("csv", &ns.csv("1.0.0"));
    assert!(ns.find("apiservices", &format!("v1.{group}")).is_some());

    ns.delete("subscriptions", name);
    ns.delete("csv", &ns.csv("2.0.0"));
    ns.wait_until_gone("csv", &ns.csv("2.0.0"));
    assert!(ns.find("apiservices", &format!("v1.{group}")).is_none());
    assert!(ns.within("kube-system").find("rolebindings", &format!("{}-auth-reader", pod.service)).is_none());
}
