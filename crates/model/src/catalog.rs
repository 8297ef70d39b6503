//! The kinds that the server serves.

use std::collections::BTreeMap;

use crate::Kind;

/// One kind at one version.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub kind: Kind,
    /// Tells apart resources that differ in version alone, which `kind`'s equality does not.
    pub api_version: String,
    /// Whether this is the kind's best version.
    pub preferred: bool,
    /// Whether another server answers for it, in which case its versions promise no order.
    pub aggregated: bool,
    pub verbs: Vec<String>,
    pub subresources: Vec<String>,
    /// The singular and short names.
    pub aliases: Vec<String>,
}

impl Resource {
    pub fn allows(&self, verbs: &[&str]) -> bool {
        verbs.iter().all(|verb| self.verbs.iter().any(|allowed| allowed == verb))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    resources: Vec<Resource>,
    /// Positions in `resources` by the kind's name, since owners are looked up all the time.
    by_name: BTreeMap<&'static str, Vec<usize>>,
    /// Group versions that exist but did not say what they serve, such as `metrics.k8s.io/v1beta1`.
    pub unavailable: Vec<String>,
}

impl Catalog {
    pub fn new(resources: Vec<Resource>, unavailable: Vec<String>) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (position, resource) in resources.iter().enumerate() {
            by_name.entry(resource.kind.name).or_default().push(position);
        }
        Self { resources, by_name, unavailable }
    }

    /// Every version of every kind, in the server's order of priority.
    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    /// Each kind once, at its best version.
    pub fn preferred(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| resource.preferred)
    }

    fn versions<'a>(&'a self, group: &str, name: &str) -> impl Iterator<Item = &'a Resource> {
        let positions = self.by_name.get(name).into_iter().flatten();
        positions
            .filter_map(|at| self.resources.get(*at))
            .filter(move |resource| resource.kind.group == group)
    }

    /// A kind by its group and name (`apps`, `Deployment`), at its best version.
    pub fn find(&self, group: &str, name: &str) -> Option<&Resource> {
        self.versions(group, name).find(|resource| resource.preferred)
    }

    /// The version in which a kind is watched, whichever it was first met in.
    pub fn best_version(&self, kind: Kind) -> Kind {
        self.find(kind.group, kind.name).map_or(kind, |best| best.kind)
    }

    /// The kind at exactly its version.
    pub fn served(&self, kind: Kind) -> Option<&Resource> {
        self.versions(kind.group, kind.name).find(|resource| resource.kind.is_exactly(kind))
    }

    /// A kind as a user names it to kubectl: `deploy`, `Deployment`, `deployments.apps` or
    /// `deployments.v1.apps`.
    pub fn named(&self, text: &str) -> Option<&Resource> {
        let text = text.to_lowercase();
        let (name, qualifier) = text.split_once('.').unwrap_or((&text, ""));
        self.resources.iter().find(|Resource { kind, aliases, preferred, .. }| {
            let named = kind.plural == name
                || kind.name.eq_ignore_ascii_case(name)
                || aliases.iter().any(|alias| alias == name);
            named
                && (*preferred && (qualifier.is_empty() || qualifier == kind.group)
                    || qualifier.split_once('.') == Some((kind.version, kind.group)))
        })
    }
}
