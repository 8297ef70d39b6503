//! Finding the server and our credentials.

use std::error::Error;
use std::path::PathBuf;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

/// With nothing set: `KUBECONFIG`, then `~/.kube/config`, then the pod's ServiceAccount.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Replaces the kubeconfig's server address.
    pub server: Option<String>,
    /// Leaves out `KUBECONFIG` and `~/.kube/config`.
    pub ignores_user: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(String);

impl Connection {
    pub(crate) async fn load(&self) -> Result<Config, ConnectError> {
        let server = self.server.as_deref().map(|address| {
            let url = address.parse::<http::Uri>().ok().filter(|url| url.scheme().is_some());
            url.ok_or_else(|| ConnectError(format!("{address:?} is not a URL such as https://host:6443")))
        });
        let server = server.transpose()?;
        let file = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None if self.ignores_user => Err(KubeconfigError::FindPath),
            None => Kubeconfig::read(),
        };
        let loaded = match file {
            Ok(file) => {
                let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
                let mut clusters = file.clusters.iter().filter_map(|named| named.cluster.as_ref());
                let names_proxy = clusters.any(|cluster| cluster.proxy_url.is_some());
                Config::from_custom_kubeconfig(file, &options).await.map(|mut config| {
                    // As in Go, HTTPS_PROXY does not apply to this machine.
                    let local = is_loopback(server.as_ref().unwrap_or(&config.cluster_url));
                    config.proxy_url.take_if(|_| local && !names_proxy);
                    config
                })
            }
            Err(error) => Err(error),
        };
        let mut config = match loaded {
            Ok(config) => config,
            Err(error) if self.kubeconfig.is_none() && is_absent(&error) => (server.clone().map(Config::new))
                .or_else(|| Config::incluster().ok())
                .ok_or_else(|| ConnectError(format!("no cluster to talk to: pass --kubeconfig ({error})")))?,
            Err(error) => return Err(self.unusable(&describe(&error))),
        };
        config.cluster_url = server.unwrap_or(config.cluster_url);
        // The executor must see every 429 and 5xx.
        config.default_retry = false;
        Ok(config)
    }

    pub(crate) fn unusable(&self, why: &str) -> ConnectError {
        match &self.kubeconfig {
            Some(path) => ConnectError(format!("cannot use the kubeconfig {}: {why}", path.display())),
            None => ConnectError(format!("cannot use the kubeconfig: {why}")),
        }
    }
}

fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

fn is_absent(error: &KubeconfigError) -> bool {
    matches!(error, KubeconfigError::FindPath)
        || matches!(error, KubeconfigError::ReadConfig(io, _) if io.kind() == std::io::ErrorKind::NotFound)
}

fn describe(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::ReadConfig(io, _) => io.to_string(),
        // The parser's own message quotes the file, which holds keys and tokens.
        KubeconfigError::Parse(yaml) => match yaml.location() {
            Some(at) => format!("it is not valid at line {}, column {}", at.line(), at.column()),
            None => "it is not YAML of the right shape".to_owned(),
        },
        KubeconfigError::CurrentContextNotSet => "it has no current-context".to_owned(),
        other => with_causes(other),
    }
}

/// An error's message followed by whatever its causes add.
pub(crate) fn with_causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The innermost cause, which is the one that says what happened to a connection.
pub(crate) fn root_cause(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |cause| (*cause).source()).last().unwrap_or(error).to_string()
}
