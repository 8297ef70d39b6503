//! Names for kinds, for objects, and for parts of a kind.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use internment::Intern;

use crate::View;

/// A kind of object, at the version in which we talk of it. Equality ignores that version.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

impl Kind {
    pub const fn namespaced(
        group: &'static str,
        version: &'static str,
        name: &'static str,
        plural: &'static str,
    ) -> Self {
        Self { group, version, name, plural, namespaced: true }
    }

    pub const fn cluster_scoped(
        group: &'static str,
        version: &'static str,
        name: &'static str,
        plural: &'static str,
    ) -> Self {
        Self { group, version, name, plural, namespaced: false }
    }

    /// A kind learnt at run time. Its names are kept for good, once each, so that kinds are `Copy`.
    pub fn discovered(group: &str, version: &str, name: &str, plural: &str, namespaced: bool) -> Self {
        let keep = |text: &str| Intern::<str>::from(text).as_ref();
        Self {
            group: keep(group),
            version: keep(version),
            name: keep(name),
            plural: keep(plural),
            namespaced,
        }
    }

    /// Unlike `==`, this tells apart versions, and a kind that was defined anew under its old plural.
    pub fn is_exactly(&self, other: Self) -> bool {
        *self == other
            && (self.version, self.name, self.namespaced) == (other.version, other.name, other.namespaced)
    }

    pub fn api_version(&self) -> String {
        match self.group {
            "" => self.version.to_owned(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// The URL path of a collection, or of one object if `name` is not empty.
    pub fn path(&self, namespace: &str, name: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let mut path = format!("/{root}/{}", self.api_version());
        let mut push = |segment: &str| {
            path.push('/');
            path.extend(percent_encoding::utf8_percent_encode(segment, PATH_SEGMENT));
        };
        if self.namespaced && !namespace.is_empty() {
            push("namespaces");
            push(namespace);
        }
        push(self.plural);
        if !name.is_empty() {
            push(name);
        }
        path
    }
}

const PATH_SEGMENT: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.plural == other.plural && self.group == other.group
    }
}

impl Eq for Kind {}

impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.group, self.plural).hash(state);
    }
}

impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.group, self.plural).cmp(&(other.group, other.plural))
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// As kubectl spells a resource: `pods`, `deployments.apps`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group {
            "" => f.write_str(self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

/// Names one object, whether or not it exists. An empty name stands for the kind as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Key {
    /// The namespace is dropped for a cluster-scoped kind.
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        let namespace = if kind.namespaced { namespace } else { "" };
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of<T: View>(namespace: &str, name: &str) -> Self {
        Self::new(T::KIND, namespace, name)
    }

    pub fn path(&self) -> String {
        self.kind.path(&self.namespace, &self.name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind.name, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind.name, self.name),
        }
    }
}

/// The part of a kind that one list covers. An empty field matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scope {
    pub namespace: String,
    pub name: String,
}

impl Scope {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn namespace(namespace: &str) -> Self {
        Self::object(namespace, "")
    }

    pub fn object(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn is_all(&self) -> bool {
        self.namespace.is_empty() && self.name.is_empty()
    }

    pub fn contains(&self, namespace: &str, name: &str) -> bool {
        (self.namespace.is_empty() || self.namespace == namespace)
            && (self.name.is_empty() || self.name == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_path_segment() {
        let role = Kind::namespaced("rbac.authorization.k8s.io", "v1", "Role", "roles");
        assert_eq!(
            role.path("a", "x:y?z=/#"),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/a/roles/x%3Ay%3Fz%3D%2F%23"
        );
    }
}
