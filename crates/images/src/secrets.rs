//! Pull secrets, and which of their logins go with an image.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use evenkeel_model::Refusal;
use serde::Deserialize;
use serde_json::Value;

use crate::Reference;
use crate::reference::{normal_registry, split_port};

/// The logins of any number of pull secrets. `Debug` shows only their registries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PullSecrets(Vec<(Scope, Login)>);

/// The images that a login is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Scope {
    /// May have a `*` in each label.
    registry: String,
    path: String,
}

/// The value of an `Authorization` header.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Login(pub String);

#[derive(Deserialize)]
struct Entry {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

impl PullSecrets {
    /// The keys of a Secret's data that may hold logins, in order of preference.
    pub const KEYS: [&str; 2] = [".dockerconfigjson", ".dockercfg"];

    /// Reads the JSON under either of [`Self::KEYS`], or a `config.json` or `auth.json` file.
    pub fn parse(json: &[u8]) -> Result<Self, Refusal> {
        // A parser's message may quote the secret, so none is passed on.
        let refuse = |why: String| Refusal::new(400, "InvalidPullSecret", format!("the pull secret {why}"));
        let mut entries: BTreeMap<String, Value> =
            serde_json::from_slice(json).map_err(|_| refuse("is not a JSON object".into()))?;
        if let Some(auths) = entries.remove("auths") {
            let auths =
                Option::deserialize(auths).map_err(|_| refuse("has auths that are no object".into()))?;
            entries = auths.unwrap_or_default();
        }
        let mut logins = Vec::new();
        for (key, entry) in entries {
            let scope = Scope::of(&key);
            let broken = || refuse(format!("has a broken entry for {}", scope.registry));
            let pair =
                Entry::deserialize(entry).ok().and_then(Entry::user_and_password).ok_or_else(broken)?;
            if pair != b":" {
                logins.push((scope, Login(format!("Basic {}", BASE64_STANDARD.encode(pair)))));
            }
        }
        Ok(Self(logins))
    }

    /// Adds another secret's logins, which are tried after these where both match as closely.
    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The closest match comes first.
    pub(crate) fn matching(&self, image: &Reference) -> Vec<Login> {
        let mut matches: Vec<_> = self.0.iter().filter(|(scope, _)| scope.covers(image)).collect();
        matches.sort_by_key(|(scope, _)| (scope.registry.contains('*'), Reverse(scope.path.len())));
        matches.into_iter().map(|(_, login)| login.clone()).collect()
    }
}

impl FromIterator<PullSecrets> for PullSecrets {
    fn from_iter<I: IntoIterator<Item = Self>>(secrets: I) -> Self {
        Self(secrets.into_iter().flat_map(|secret| secret.0).collect())
    }
}

impl Entry {
    fn user_and_password(self) -> Option<Vec<u8>> {
        let Some(auth) = self.auth.filter(|auth| !auth.is_empty()) else {
            return Some(
                format!("{}:{}", self.username.unwrap_or_default(), self.password.unwrap_or_default()).into(),
            );
        };
        BASE64_STANDARD_NO_PAD
            .decode(auth.replace(['\r', '\n', '='], ""))
            .ok()
            .filter(|pair| pair.contains(&b':'))
    }
}

impl Scope {
    fn of(key: &str) -> Self {
        let key = key.split_once("://").map_or(key, |(_, rest)| rest);
        let (authority, path) = key.split_once('/').unwrap_or((key, ""));
        let host = authority.rsplit('@').next().unwrap_or_default();
        // Old clients wrote the API's address.
        let path = path.strip_prefix("v1/").or_else(|| path.strip_prefix("v2/")).unwrap_or(path);
        Self { registry: normal_registry(host), path: path.trim_end_matches('/').to_owned() }
    }

    fn covers(&self, image: &Reference) -> bool {
        let ((pattern, port), (host, image_port)) =
            (split_port(&self.registry), split_port(image.registry()));
        let (patterns, labels) = (pattern.split('.'), host.split('.'));
        let rest = image.repository().strip_prefix(&self.path);
        port == image_port
            && patterns.clone().count() == labels.clone().count()
            && patterns.zip(labels).all(|(pattern, label)| label_matches(pattern, label))
            && rest.is_some_and(|rest| self.path.is_empty() || rest.is_empty() || rest.starts_with('/'))
    }
}

fn label_matches(pattern: &str, label: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => label.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == label,
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secrets(value: Value) -> PullSecrets {
        PullSecrets::parse(value.to_string().as_bytes()).unwrap()
    }

    fn users(secrets: &PullSecrets, image: &str) -> Vec<String> {
        let user = |login: Login| String::from_utf8(BASE64_STANDARD.decode(&login.0[6..]).unwrap()).unwrap();
        secrets.matching(&image.parse().unwrap()).into_iter().map(user).collect()
    }

    #[test]
    fn logins_match_by_host_port_and_path() {
        let all = secrets(json!({"credsStore": "none", "auths": {
            "*.test": {"username": "any"},
            "a.test": {"username": "host", "password": null},
            "https://a.test/team/": {"auth": "dGVhbTpwdw"},
            "a.test:5000": {"username": "port"},
            "https://index.docker.io/v1/": {"username": "hub"},
            "empty.example": {},
        }}));
        assert_eq!(users(&all, "a.test/team/app"), ["team:pw", "host:", "any:"]);
        assert_eq!(users(&all, "a.test/team-two/app"), ["host:", "any:"]);
        assert_eq!(users(&all, "a.test:5000/team/app"), ["port:"]);
        assert_eq!(users(&all, "busybox"), ["hub:"]);
        for image in ["b.a.test/x", "a.test.example/x", "empty.example/x"] {
            assert!(users(&all, image).is_empty(), "{image}");
        }
    }

    #[test]
    fn the_old_format_reads_as_the_new() {
        let entries = json!({"a.test": {"username": "me", "password": "p:w", "email": "x"}});
        assert_eq!(users(&secrets(entries.clone()), "a.test/x"), ["me:p:w"]);
        assert_eq!(secrets(entries.clone()), secrets(json!({"auths": entries})));
    }

    #[test]
    fn no_password_is_ever_shown() {
        let shown =
            format!("{:?}", secrets(json!({"me:hunter2@a.test": {"username": "me", "password": "hunter2"}})));
        assert!(
            shown.contains("a.test") && !shown.contains("hunter2") && !shown.contains("Basic"),
            "{shown}"
        );
        for broken in
            [r#""hunter2""#, r#"{"auths":"hunter2"}"#, r#"{"a":"hunter2"}"#, r#"{"a":{"auth":"hunter2"}}"#]
        {
            assert!(!PullSecrets::parse(broken.as_bytes()).unwrap_err().message.contains("hunter2"));
        }
    }
}
