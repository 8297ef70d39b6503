//! What a request asks for, read from its method and address.

use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub query: String,
    /// Also set for the Namespace object itself.
    pub namespace: String,
    /// Empty for discovery and other plain paths.
    pub resource: String,
    pub name: String,
}

impl Call {
    pub(super) fn new(method: &str, uri: &http::Uri) -> Self {
        let segments: Vec<_> = uri.path().split('/').skip(1).collect();
        let in_group = match segments.as_slice() {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let (namespace, object) = match in_group {
            ["namespaces", name] | ["namespaces", name, "status" | "finalize"] => (*name, in_group),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", in_group),
        };
        let part = |index: usize| object.get(index).copied().unwrap_or_default().into();
        Self {
            method: method.into(),
            path: uri.path().into(),
            query: uri.query().unwrap_or_default().into(),
            namespace: namespace.into(),
            resource: part(0),
            name: part(1),
        }
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.parameter("watch"), Some("1" | "true"))
    }

    pub fn is_list(&self) -> bool {
        !self.is_write() && !self.is_watch() && !self.resource.is_empty() && self.name.is_empty()
    }

    /// Whether the API allows an answer of any age.
    pub fn accepts_stale_list(&self) -> bool {
        self.is_list() && self.parameter("resourceVersion") == Some("0")
    }

    /// The same list, at exactly this version.
    pub(super) fn at_version(&self, version: u64) -> String {
        let kept: Vec<_> =
            self.query.split('&').filter(|pair| !pair.starts_with("resourceVersion")).collect();
        format!("{}?resourceVersion={version}&resourceVersionMatch=Exact&{}", self.path, kept.join("&"))
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", if self.is_watch() { "WATCH" } else { &self.method }, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gives_namespace_resource_and_name() {
        for (path, expected) in [
            ("/api/v1/namespaces/a/pods/b/status", ["a", "pods", "b"]),
            ("/apis/apps/v1/deployments", ["", "deployments", ""]),
            ("/api/v1/namespaces/a/finalize", ["a", "namespaces", "a"]),
            ("/api/v1/namespaces", ["", "namespaces", ""]),
            ("/apis/apps/v1", ["", "", ""]),
        ] {
            let call = Call::new("GET", &path.parse().unwrap());
            assert_eq!([call.namespace, call.resource, call.name], expected);
        }
    }
}
