//! A catalog server on loopback, which speaks `api.Registry`. Each package has one bundle.

use std::sync::Arc;

use prost::bytes::Bytes;
use prost::encoding::bytes::encode;

use crate::*;

/// It stops when dropped.
pub struct RegistryServer {
    pub address: String,
    _runtime: tokio::runtime::Runtime,
}

fn message(fields: &[(u32, &[u8])]) -> Vec<u8> {
    let mut out = Vec::new();
    fields.iter().for_each(|(tag, value)| encode(*tag, &value.to_vec(), &mut out));
    out
}

fn wire_bundle(bundle: &Bundle, is_listed: bool) -> Vec<u8> {
    let (image, csv) = (
        REGISTRY.push_bundle(bundle).by_digest,
        if is_listed { String::new() } else { bundle.csv.to_string() },
    );
    let texts = [
        (1, bundle.name()),
        (2, &bundle.package),
        (3, "stable"),
        (4, &csv),
        (6, &image),
        (9, text(&bundle.csv["spec"]["version"])),
    ];
    let properties = bundle.properties().into_iter().flat_map(|it| {
        message(&[(
            12,
            &message(&[(1, text(&it["type"]).as_bytes()), (2, it["value"].to_string().as_bytes())]),
        )])
    });
    message(&texts.map(|(tag, text)| (tag, text.as_bytes()))).into_iter().chain(properties).collect()
}

/// Each is a method, the package that a request has to name, and one message of the answer.
fn answers(bundles: &[Bundle]) -> Vec<(&'static str, Vec<u8>, Vec<u8>)> {
    let of = |bundle: &Bundle| {
        let name = message(&[(1, bundle.package.as_bytes())]);
        let channel = message(&[(1, b"stable"), (2, bundle.name().as_bytes())]);
        [
            ("ListPackages", Vec::new(), name.clone()),
            ("ListBundles", Vec::new(), wire_bundle(bundle, true)),
            ("GetPackage", name.clone(), [name.clone(), message(&[(2, &channel), (3, b"stable")])].concat()),
            ("GetBundle", name, wire_bundle(bundle, false)),
        ]
    };
    bundles.iter().flat_map(of).collect()
}

impl RegistryServer {
    pub fn start(bundles: Vec<Bundle>) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, answers) = (listener.local_addr().unwrap().to_string(), Arc::new(answers(&bundles)));
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let Ok(mut connection) = h2::server::handshake(socket).await else { continue };
                while let Some(Ok((request, mut respond))) = connection.accept().await {
                    let answers = answers.clone();
                    tokio::spawn(async move {
                        let (head, mut body) = request.into_parts();
                        let asked = body.data().await.unwrap().unwrap().split_off(5);
                        let response = http::Response::builder()
                            .header("content-type", "application/grpc")
                            .body(())
                            .unwrap();
                        let mut stream = respond.send_response(response, false).unwrap();
                        for (method, naming, answer) in answers.iter() {
                            if head.uri.path() == format!("/api.Registry/{method}")
                                && asked.starts_with(naming)
                            {
                                // A message may be cut anywhere.
                                let frame = [&[0][..], &(answer.len() as u32).to_be_bytes(), answer].concat();
                                frame.chunks(97).for_each(|part| {
                                    stream.send_data(Bytes::copy_from_slice(part), false).unwrap()
                                });
                            }
                        }
                        stream
                            .send_trailers([("grpc-status".parse().unwrap(), 0.into())].into_iter().collect())
                            .unwrap();
                    });
                }
            }
        });
        Self { address, _runtime: runtime }
    }
}
