//! A scripted HTTP server on loopback, for update graphs, signature stores and token services.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// It serves until this process ends, one request to a connection.
pub struct WebServer {
    /// `http://127.0.0.1:port`, or `https:`.
    pub url: String,
    /// The certificate to trust, as PEM. Empty for plain HTTP.
    pub certificate: String,
    visits: Arc<Mutex<Vec<Visit>>>,
}

/// A request to a [`WebServer`].
#[derive(Clone, Debug)]
pub struct Visit {
    /// With its query.
    pub path: String,
    headers: HashMap<String, String>,
}

impl Visit {
    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

/// A [`WebServer`]'s answer. Its body ends with the connection.
pub struct Page {
    head: String,
    body: Vec<u8>,
}

impl Page {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::status(200) }
    }

    pub fn status(code: u16) -> Self {
        Self { head: format!("HTTP/1.1 {code} Scripted\r\nconnection: close\r\n"), body: Vec::new() }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { head: format!("{}{name}: {value}\r\n", self.head), ..self }
    }
}

impl WebServer {
    pub fn start(answer: impl Fn(&Visit) -> Page + Send + Sync + 'static) -> Self {
        Self::listen(None, answer)
    }

    // rustls deprecates ring for its lack of post-quantum algorithms.
    #[allow(deprecated)]
    pub fn start_with_tls(answer: impl Fn(&Visit) -> Page + Send + Sync + 'static) -> Self {
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                config.with_no_client_auth().with_single_cert(vec![own.cert.der().clone()], key.into())
            })
            .expect("TLS settings");
        Self { certificate: own.cert.pem(), ..Self::listen(Some(Arc::new(config)), answer) }
    }

    /// The requests so far.
    pub fn visits(&self) -> Vec<Visit> {
        self.visits.lock().clone()
    }

    fn listen(
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Visit) -> Page + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().expect("an address"));
        let visits = Arc::<Mutex<Vec<Visit>>>::default();
        let record = visits.clone();
        let answer = Arc::new(move |visit: Visit| {
            record.lock().push(visit.clone());
            answer(&visit)
        });
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (tls, answer) = (tls.clone(), answer.clone());
                thread::spawn(move || {
                    let Some(tls) = tls else { return serve(socket, &*answer) };
                    let mut stream =
                        StreamOwned::new(ServerConnection::new(tls).map_err(io::Error::other)?, socket);
                    serve(&mut stream, &*answer)?;
                    stream.conn.send_close_notify();
                    stream.flush()
                });
            }
        });
        Self { url, certificate: String::new(), visits }
    }
}

fn serve(mut stream: impl Read + Write, answer: &dyn Fn(Visit) -> Page) -> io::Result<()> {
    let mut lines =
        BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let Some(path) = lines.next().and_then(|line| Some(line.split(' ').nth(1)?.to_owned())) else {
        return Ok(());
    };
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let page = answer(Visit { path, headers: lines.filter_map(header).collect() });
    stream.write_all(&[page.head.as_bytes(), b"\r\n", &page.body].concat())
}
