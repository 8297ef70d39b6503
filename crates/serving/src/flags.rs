//! The flags for serving, authentication and authorization.

use std::net::{AddrParseError, IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};
use evenkeel_kube_api::flags::{boolean, duration};

#[derive(Clone, Debug, Args)]
#[group(skip)]
pub struct Flags {
    /// The address to listen on. An unspecified one stands for all, of both IP versions
    #[arg(long, value_name = "IP", default_value = "0.0.0.0", value_parser = address)]
    pub(crate) bind_address: IpAddr,
    /// The port for health checks and metrics, or 0 for none
    #[arg(long, value_name = "PORT", default_value = "10257")]
    pub(crate) secure_port: u16,
    /// Let other processes listen on the same port
    #[arg(long, value_name = "BOOL", default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(crate) permit_port_sharing: bool,
    /// The serving certificate, then its chain [default: a self-signed one]
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    pub(crate) tls_cert_file: Option<PathBuf>,
    /// The serving certificate's key
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub(crate) tls_private_key_file: Option<PathBuf>,
    /// Where a self-signed certificate is kept [default: in memory]
    #[arg(long, value_name = "DIR")]
    pub(crate) cert_dir: Option<PathBuf>,
    /// The oldest TLS to speak. Nothing older than 1.2 is spoken in any case
    #[arg(long, value_name = "VERSION")]
    #[arg(value_parser = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"])]
    pub(crate) tls_min_version: Option<String>,
    /// Limits the cipher suites of TLS 1.2, by their IANA names
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub(crate) tls_cipher_suites: Vec<String>,

    /// Credentials for TokenReviews, and for reading the cluster's client CAs
    #[arg(long, value_name = "FILE")]
    pub(crate) authentication_kubeconfig: Option<PathBuf>,
    /// Do not take CAs from kube-system/extension-apiserver-authentication
    #[arg(long, value_name = "BOOL", default_value = "false", value_parser = boolean, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(crate) authentication_skip_lookup: bool,
    /// How long the answer to a TokenReview is kept
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    pub(crate) authentication_token_webhook_cache_ttl: Duration,
    /// The CAs of client certificates [default: the cluster's]
    #[arg(long, value_name = "FILE")]
    pub(crate) client_ca_file: Option<PathBuf>,
    /// The CAs of proxies that name their user in headers [default: the cluster's, with its headers]
    #[arg(long, value_name = "FILE")]
    pub(crate) requestheader_client_ca_file: Option<PathBuf>,
    /// The common names of such proxies [default: any]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub(crate) requestheader_allowed_names: Vec<String>,
    /// The headers that hold a proxy's user
    #[arg(long, value_name = "HEADERS", value_delimiter = ',', default_value = "x-remote-user")]
    pub(crate) requestheader_username_headers: Vec<String>,
    /// The headers that hold that user's UID
    #[arg(long, value_name = "HEADERS", value_delimiter = ',')]
    pub(crate) requestheader_uid_headers: Vec<String>,
    /// The headers that hold that user's groups
    #[arg(long, value_name = "HEADERS", value_delimiter = ',', default_value = "x-remote-group")]
    pub(crate) requestheader_group_headers: Vec<String>,
    /// How the headers with that user's other attributes begin
    #[arg(long, value_name = "PREFIXES", value_delimiter = ',', default_value = "x-remote-extra-")]
    pub(crate) requestheader_extra_headers_prefix: Vec<String>,

    /// Credentials for SubjectAccessReviews. Without them only system:masters may read metrics
    #[arg(long, value_name = "FILE")]
    pub(crate) authorization_kubeconfig: Option<PathBuf>,
    /// Paths that anybody may read. One may end in *
    #[arg(long, value_name = "PATHS", value_delimiter = ',', default_value = "/healthz,/readyz,/livez")]
    pub(crate) authorization_always_allow_paths: Vec<String>,
    /// How long a permission is kept
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    pub(crate) authorization_webhook_cache_authorized_ttl: Duration,
    /// How long a refusal is kept
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    pub(crate) authorization_webhook_cache_unauthorized_ttl: Duration,
}

fn address(text: &str) -> Result<IpAddr, AddrParseError> {
    if text.is_empty() { Ok(Ipv4Addr::UNSPECIFIED.into()) } else { text.parse() }
}
