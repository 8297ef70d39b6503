//! Blocking HTTP requests to an API server.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures::{AsyncBufReadExt, Stream};
use http_body_util::BodyExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::wait::patience;

pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("a runtime"));

pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// The server's answer to one request.
#[derive(Debug)]
pub struct Reply {
    /// The HTTP status, or 0 when no answer came.
    pub code: u16,
    /// Null unless the answer is JSON.
    pub body: Value,
    pub text: String,
    request: String,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// The body of a successful answer. Panics on any other.
    #[track_caller]
    pub fn success(self) -> Value {
        let message = self.body["message"].as_str().unwrap_or(&self.text);
        assert!(self.is_success(), "{} failed with {}: {message}", self.request, self.code);
        self.body
    }
}

#[derive(Clone)]
pub(crate) struct Transport(pub kube::Client);

impl Transport {
    pub fn connect(kubeconfig: &Path) -> Self {
        let file = Kubeconfig::read_from(kubeconfig).expect("a readable kubeconfig");
        RUNTIME.block_on(async {
            let options = KubeConfigOptions::default();
            let mut config =
                kube::Config::from_custom_kubeconfig(file, &options).await.expect("a kubeconfig");
            config.default_retry = false;
            config.proxy_url = None;
            config.read_timeout = None;
            Self(config.try_into().expect("a client"))
        })
    }

    /// Repeats a request for as long as that is safe: it is a read, or the server cannot have acted on it.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let deadline = Instant::now() + patience();
        loop {
            let mut request = http::Request::builder().method(method).uri(path);
            for (name, value) in headers {
                request = request.header(*name, *value);
            }
            let request = request.body(body.to_vec().into()).expect("a valid method and path");
            let (code, text, repeatable) = match RUNTIME.block_on(self.exchange(request)) {
                Ok((code, text)) => (code, text, code == 429),
                Err(error) => (0, format!("{error:?}"), method == "GET" || never_connected(&error)),
            };
            if !repeatable || Instant::now() > deadline {
                let body = serde_json::from_str(&text).unwrap_or_default();
                return Reply { code, body, text, request: format!("{method} {path}") };
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    async fn exchange(&self, request: http::Request<kube::client::Body>) -> kube::Result<(u16, String)> {
        let response = self.0.send(request).await?;
        let code = response.status().as_u16();
        let bytes = response.into_body().collect().await?.to_bytes();
        Ok((code, String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The lines of a streamed answer.
    pub async fn lines(
        &self,
        path: &str,
    ) -> kube::Result<impl Stream<Item = std::io::Result<String>> + use<>> {
        let request = http::Request::get(path).body(Vec::new()).expect("a valid path");
        Ok(self.0.request_stream(request).await?.lines())
    }
}

fn never_connected(error: &kube::Error) -> bool {
    let kube::Error::Service(cause) = error else { return false };
    cause.downcast_ref::<hyper_util::client::legacy::Error>().is_some_and(|cause| cause.is_connect())
}
