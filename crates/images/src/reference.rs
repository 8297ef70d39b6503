//! Image names: `[registry/]repository[:tag][@digest]`.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use evenkeel_model::Refusal;

use crate::Digest;

pub(crate) const DOCKER_HUB: &str = "docker.io";
const MAX_NAME_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

/// A valid name, completed as container runtimes do: `busybox` is `docker.io/library/busybox:latest`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    registry: String,
    repository: String,
    tag: Option<String>,
    digest: Option<Digest>,
}

impl Reference {
    /// The host, with its port if it has one.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    pub fn repository(&self) -> &str {
        &self.repository
    }

    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// Where there is a tag too, this decides.
    pub fn digest(&self) -> Option<&Digest> {
        self.digest.as_ref()
    }

    /// The same repository, at a digest.
    pub fn at(self, digest: Digest) -> Self {
        Self { tag: None, digest: Some(digest), ..self }
    }
}

impl FromStr for Reference {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        // A name such as user:password@host is not repeated.
        let shown = if text.contains('@') { "the image's name".to_owned() } else { format!("{text:.300}") };
        parse(text)
            .map_err(|why| Refusal::new(400, "InvalidImageName", format!("{shown} is not valid: {why}")))
    }
}

fn parse(text: &str) -> Result<Reference, String> {
    let require = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(rule.to_owned()) };
    require(!text.contains("://"), "an image's name has no scheme")?;
    let (name, digest) = match text.split_once('@') {
        Some((name, digest)) => (name, Some(digest.parse::<Digest>().map_err(|refusal| refusal.message)?)),
        None => (text, None),
    };
    let (name, tag) = match name.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
        _ => (name, digest.is_none().then_some("latest")),
    };
    let (registry, repository) = match name.split_once('/') {
        Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => {
            (normal_registry(host), rest)
        }
        _ => (DOCKER_HUB.to_owned(), name),
    };
    require(name.len() <= MAX_NAME_BYTES, "a name has at most 255 characters")?;
    require(is_registry(&registry), "a registry is a host name or address, and perhaps a port")?;
    require(
        repository.split('/').all(is_path_component),
        "a repository is lower-case letters and digits, joined by '.', '_', '-' or '/'",
    )?;
    require(tag.is_none_or(is_tag), "a tag is up to 128 letters, digits, '_', '.' or '-'")?;
    let library = if registry == DOCKER_HUB && !repository.contains('/') { "library/" } else { "" };
    Ok(Reference {
        registry,
        repository: format!("{library}{repository}"),
        tag: tag.map(str::to_owned),
        digest,
    })
}

pub(crate) fn normal_registry(host: &str) -> String {
    match host.to_ascii_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB.to_owned(),
        host => host.to_owned(),
    }
}

pub(crate) fn split_port(registry: &str) -> (&str, Option<&str>) {
    match registry.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => (host, Some(port)),
        _ => (registry, None),
    }
}

fn is_registry(registry: &str) -> bool {
    let (host, port) = split_port(registry);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let is_host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    };
    is_host && port.is_none_or(|port| !port.starts_with('+') && port.parse::<u16>().is_ok())
}

fn is_path_component(component: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let joins = |gap: &str| matches!(gap, "." | "_" | "__") || gap.bytes().all(|byte| byte == b'-');
    component.starts_with(is_plain) && component.ends_with(is_plain) && component.split(is_plain).all(joins)
}

fn is_tag(tag: &str) -> bool {
    (1..=MAX_TAG_BYTES).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_completed() {
        let pinned = format!("a.test/b@sha256:{}", "0".repeat(64));
        let both = pinned.replace('@', ":v1@");
        for (text, full) in [
            ("busybox", "docker.io/library/busybox:latest"),
            ("index.docker.io/busybox:1", "docker.io/library/busybox:1"),
            ("team/app", "docker.io/team/app:latest"),
            ("localhost/a", "localhost/a:latest"),
            ("A.test:5000/a--b/c__d.e:V1.0-x_y", "a.test:5000/a--b/c__d.e:V1.0-x_y"),
            ("[::1]:5000/a", "[::1]:5000/a:latest"),
            (&pinned, &pinned),
            (&both, &both),
        ] {
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), full);
        }
    }

    #[test]
    fn nothing_that_could_change_a_url_is_a_name() {
        let long = "a".repeat(256);
        for text in [
            "",
            "a.test/",
            "a.test//b",
            "a.test/../b",
            "a.test/B",
            "a.test/b?c",
            "a.test/b#c",
            "a.test/b:",
            "a.test/b:..",
            "a.test/b:c d",
            "a.test:x/b",
            "a.test:99999/b",
            "a?.test/b",
            "https://a.test/b",
            "a.test/b@sha256:12",
            "a.test/b@md5:00",
            "me:hunter2@a.test/b",
            "a.test/é",
            &long,
        ] {
            let refusal = text.parse::<Reference>().expect_err(text);
            assert!(!refusal.message.contains("hunter2"));
        }
    }
}
