//! Roles and bindings: making them, and working out what they allow.

use evenkeel_model::{Index, Kind, Object, Source, Stored, View, World, or_default};
use evenkeel_olm_api::marks::{OWNER, OWNER_NAMESPACE};
use evenkeel_olm_api::{Csv, Rule};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::names;

pub const GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Debug, PartialEq, Deserialize)]
pub struct AnyRole<const CLUSTER: bool> {
    #[serde(default, deserialize_with = "or_default")]
    pub rules: Vec<Rule>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AnyBinding<const CLUSTER: bool> {
    pub role_ref: Party,
    #[serde(default)]
    pub subjects: Vec<Party>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Party {
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
}

pub type Role = AnyRole<false>;
pub type ClusterRole = AnyRole<true>;
pub type Binding = AnyBinding<false>;
pub type ClusterBinding = AnyBinding<true>;

impl<const CLUSTER: bool> View for AnyRole<CLUSTER> {
    const KIND: Kind = match CLUSTER {
        true => Kind::cluster_scoped(GROUP, "v1", "ClusterRole", "clusterroles"),
        false => Kind::namespaced(GROUP, "v1", "Role", "roles"),
    };
    const KEEPS_TEXT: bool = false;
}

impl<const CLUSTER: bool> View for AnyBinding<CLUSTER> {
    const KIND: Kind = match CLUSTER {
        true => Kind::cluster_scoped(GROUP, "v1", "ClusterRoleBinding", "clusterrolebindings"),
        false => Kind::namespaced(GROUP, "v1", "RoleBinding", "rolebindings"),
    };
    const KEEPS_TEXT: bool = false;
}

pub fn views() -> Vec<Source> {
    vec![
        Source::of::<Role>(),
        Source::of::<ClusterRole>(),
        Source::of::<Binding>(),
        Source::of::<ClusterBinding>(),
    ]
}

pub fn account(namespace: &str, name: &str) -> Party {
    Party { kind: "ServiceAccount".to_owned(), name: name.to_owned(), namespace: namespace.to_owned() }
}

pub fn user_name(namespace: &str, account: &str) -> String {
    format!("system:serviceaccount:{namespace}:{account}")
}

/// The body of a binding.
pub fn binding(metadata: &Value, role_kind: Kind, role: &str, subjects: &[Party]) -> Value {
    let role = json!({"apiGroup": GROUP, "kind": role_kind.name, "name": role});
    json!({"metadata": metadata, "roleRef": role, "subjects": subjects})
}

/// The objects, in any namespace, whose labels name `owner`.
pub fn labelled_for<'c, T: View>(world: &World<'c>, owner: &dyn Stored) -> Vec<&'c Object<T>> {
    let index = Index::<T>::new("olm.owner", |object, emit| {
        let label = |name| object.meta.labels.get(name);
        if let Some((namespace, name)) = label(OWNER_NAMESPACE).zip(label(OWNER)) {
            emit(&format!("{namespace}/{name}"));
        }
    });
    let mut found = world.find(&index, "", &format!("{}/{}", owner.meta().namespace, owner.meta().name));
    found.retain(|object| names::belongs_to(&object.meta, owner));
    found
}

/// The Roles that were made for a CSV, and the bindings to them. They are spread to other
/// namespaces, so a label is not enough: they must grant just what the CSV asks, to whom it asks.
pub fn own_roles<'c>(
    world: &World<'c>,
    csv: &Object<Csv>,
) -> (Vec<&'c Object<Role>>, Vec<&'c Object<Binding>>) {
    let (namespace, asked) = (&csv.meta.namespace, &csv.spec.install.spec.permissions);
    let (mut roles, mut bindings) = (labelled_for::<Role>(world, csv), labelled_for::<Binding>(world, csv));
    roles.retain(|role| role.meta.namespace == *namespace && asked.iter().any(|it| it.rules == role.rules));
    bindings.retain(|binding| {
        let role =
            roles.iter().find(|it| binding.role_ref.kind == "Role" && it.meta.name == binding.role_ref.name);
        let mut granted = asked.iter().filter(|it| role.is_some_and(|role| role.rules == it.rules));
        binding.meta.namespace == *namespace
            && granted.any(|it| portable_subjects(binding) == [account(namespace, &it.service_account_name)])
    });
    (roles, bindings)
}

/// A binding's subjects, spelt so that they mean the same in another namespace.
pub fn portable_subjects(binding: &Object<Binding>) -> Vec<Party> {
    let spell = |it: &Party| match it.kind == "ServiceAccount" && it.namespace.is_empty() {
        true => account(&binding.meta.namespace, &it.name),
        false => it.clone(),
    };
    binding.subjects.iter().map(spell).collect()
}

fn by_subject<const CLUSTER: bool>() -> Index<AnyBinding<CLUSTER>> {
    Index::new("subject", |binding, emit| {
        for Party { kind, name, namespace } in &binding.subjects {
            let namespace = if namespace.is_empty() { &binding.meta.namespace } else { namespace };
            match kind.as_str() {
                "ServiceAccount" => emit(&format!("User {}", user_name(namespace, name))),
                _ => emit(&format!("{kind} {name}")),
            }
        }
    })
}

/// What a ServiceAccount may do everywhere, and what it may do in its own namespace.
pub fn rights<'c>(world: &World<'c>, namespace: &str, account: &str) -> (Vec<&'c Rule>, Vec<&'c Rule>) {
    let rules_of = |role: &Party| match role.kind.as_str() {
        "Role" => world.get::<Role>(namespace, &role.name).map_or(&[][..], |it| &it.rules),
        _ => world.get::<ClusterRole>("", &role.name).map_or(&[][..], |it| &it.rules),
    };
    let (mut everywhere, mut at_home) = (Vec::new(), Vec::new());
    for subject in [
        &format!("User {}", user_name(namespace, account)),
        &format!("Group system:serviceaccounts:{namespace}"),
        "Group system:serviceaccounts",
        "Group system:authenticated",
    ] {
        let wide = world.find(&by_subject::<true>(), "", subject);
        everywhere.extend(wide.into_iter().flat_map(|it| rules_of(&it.role_ref)));
        let narrow = world.find(&by_subject::<false>(), namespace, subject);
        at_home.extend(narrow.into_iter().flat_map(|it| rules_of(&it.role_ref)));
    }
    at_home.extend(&everywhere);
    (everywhere, at_home)
}

/// The first thing in `wanted` that `held` does not allow, in words.
pub fn shortfall(held: &[&Rule], wanted: &Rule) -> Option<String> {
    let has = |list: &[String], item: &str| list.iter().any(|it| it == "*" || it == item);
    for verb in &wanted.verbs {
        let rules = held.iter().filter(|rule| has(&rule.verbs, verb));
        for url in &wanted.urls {
            let covers = |it: &String| it.strip_suffix('*').map_or(it == url, |start| url.starts_with(start));
            if !rules.clone().flat_map(|rule| &rule.urls).any(covers) {
                return Some(format!("{verb} {url}"));
            }
        }
        for (group, resource) in
            wanted.api_groups.iter().flat_map(|it| wanted.resources.iter().map(move |r| (it, r)))
        {
            let of_any = resource.split_once('/').map(|(_, part)| format!("*/{part}"));
            let rules = rules.clone().filter(|rule| {
                has(&rule.api_groups, group)
                    && [resource].into_iter().chain(&of_any).any(|it| has(&rule.resources, it))
            });
            let is_named = |name| rules.clone().any(|rule| rule.resource_names.contains(name));
            let has_names = !wanted.resource_names.is_empty() && wanted.resource_names.iter().all(is_named);
            if !has_names && !rules.clone().any(|rule| rule.resource_names.is_empty()) {
                return Some(format!("{verb} {}", format!("{resource}.{group}").trim_end_matches('.')));
            }
        }
    }
    None
}
