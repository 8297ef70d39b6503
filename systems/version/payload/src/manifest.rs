//! One object of a release, and what its file name and annotations say.

use std::fmt;
use std::sync::Arc;

use evenkeel_managed::Blueprint;
use evenkeel_manifests::Document;
use evenkeel_version_api::{NAMESPACE, OperatorStatus, Reference};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::selection::Rules;
use crate::{Fault, merging};

const OPERATOR: &str = "cluster-version-operator";

/// The number in `0000_<level>_<component>_*`. Files that are named otherwise come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Level {
    Numbered(u32),
    Last,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Numbered(number) => write!(f, "{number:02}"),
            Self::Last => f.write_str("last"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    Apply,
    CreateOnly,
    Delete,
}

/// What an object means to the release, beyond existing.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Plain,
    /// With the versions that it must report.
    Operator(OperatorStatus),
    /// A CRD that serves this kind.
    Definition {
        group: String,
        kind: String,
    },
    Deployment,
    Job,
    /// The ConfigMap with the keys that later releases must be signed by.
    Verification,
    /// What would run upstream's operator in Evenkeel's place. It is never applied.
    Usurper,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub file: Arc<str>,
    pub line: usize,
    pub level: Level,
    pub component: String,
    pub object: Blueprint,
    pub treatment: Treatment,
    pub role: Role,
    /// The path below which other people's additions are removed.
    pub exclusive: Option<&'static [&'static str]>,
    pub(crate) rules: Rules,
    pub(crate) proxied_containers: Vec<String>,
    pub(crate) injects_tls: bool,
}

impl Manifest {
    pub const VERIFICATION: &str = "release.openshift.io/verification-config-map";

    pub fn new(document: Document) -> Result<Self, Fault> {
        let (file, line) = (document.file.clone(), document.line);
        let fault = |message: String| Fault { file: file.clone(), line, message };
        let mut value = document.value;
        let annotations = value["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        if let Some((name, _)) = annotations.iter().find(|(_, it)| !it.is_string() && !it.is_null()) {
            return Err(fault(format!("the annotation {name} must be a string: put its value in quotes")));
        }
        let annotation = |name: &str| annotations.get(name).and_then(Value::as_str);
        let treatment = match annotation("release.openshift.io/delete") {
            Some("true") => Treatment::Delete,
            Some(_) => return Err(fault("release.openshift.io/delete can only be \"true\"".to_owned())),
            None if annotation("release.openshift.io/create-only") == Some("true") => Treatment::CreateOnly,
            None => Treatment::Apply,
        };
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|it| value[it].as_str().unwrap_or_default().to_owned());
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let role = role_of(group, &value).map_err(fault)?;
        merging::spell_out_defaults(group, &kind, &mut value);
        if matches!(role, Role::Operator(_)) {
            // The definition requires it, and manifests leave it out.
            value["spec"] = json!({});
        }
        let (level, component) = place_of(&file).unwrap_or((Level::Last, ""));
        let proxied = annotation("config.openshift.io/inject-proxy").unwrap_or_default().split(',');
        Ok(Self {
            exclusive: merging::exclusive_path(group, &kind, &value),
            object: Blueprint::new(value).map_err(|error| fault(error.to_string()))?,
            rules: Rules::new(&annotations),
            proxied_containers: proxied.filter(|name| !name.is_empty()).map(str::to_owned).collect(),
            injects_tls: annotation("config.openshift.io/inject-tls") == Some("true"),
            component: component.to_owned(),
            file: file.clone(),
            line,
            level,
            treatment,
            role,
        })
    }

    pub fn reference(&self) -> Reference {
        let Blueprint { group, kind, namespace, name, .. } = &self.object;
        Reference {
            group: group.clone(),
            kind: kind.clone(),
            namespace: namespace.clone(),
            name: name.clone(),
        }
    }

    pub fn capabilities(&self) -> &[String] {
        &self.rules.capabilities
    }

    /// Whether this is the namespace or the CRD that `other` needs.
    pub fn provides_for(&self, other: &Blueprint) -> bool {
        let is_namespace = self.object.kind == "Namespace" && self.object.group.is_empty();
        self.treatment != Treatment::Delete
            && match &self.role {
                Role::Definition { group, kind } => (group, kind) == (&other.group, &other.kind),
                _ => is_namespace && self.object.name == other.namespace,
            }
    }

    pub(crate) fn is_own_deployment(&self) -> bool {
        self.role == Role::Deployment
            && (&*self.object.namespace, &*self.object.name) == (NAMESPACE, OPERATOR)
    }

    pub(crate) fn fault(&self, message: impl fmt::Display) -> Fault {
        Fault {
            file: self.file.clone(),
            line: self.line,
            message: format!("{}: {message}", self.reference()),
        }
    }
}

fn place_of(file: &str) -> Option<(Level, &str)> {
    let (number, rest) = file.rsplit('/').next()?.strip_prefix("0000_")?.split_once('_')?;
    let (component, _) = rest.split_once('_')?;
    let is_word = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_alphanumeric());
    let is_valid = number.bytes().all(|it| it.is_ascii_digit()) && component.split('-').all(is_word);
    is_valid.then_some((Level::Numbered(number.parse().ok()?), component))
}

fn role_of(group: &str, value: &Value) -> Result<Role, String> {
    let text = |pointer: &str| value.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let is_operator = text("/metadata/namespace") == NAMESPACE
        && text("/metadata/name").trim_start_matches("bootstrap-") == OPERATOR;
    let is_served = |version: &Value| version["served"] == true;
    Ok(match (group, text("/kind")) {
        ("config.openshift.io", "ClusterOperator") if value["status"].is_null() => {
            Role::Operator(Default::default())
        }
        ("config.openshift.io", "ClusterOperator") => Role::Operator(
            OperatorStatus::deserialize(&value["status"])
                .map_err(|error| format!("its status has {error}"))?,
        ),
        ("apiextensions.k8s.io", "CustomResourceDefinition")
            if value["spec"]["versions"]
                .as_array()
                .is_some_and(|versions| versions.iter().any(is_served)) =>
        {
            Role::Definition {
                group: text("/spec/group").to_owned(),
                kind: text("/spec/names/kind").to_owned(),
            }
        }
        ("apps", "Deployment") if is_operator && !runs_evenkeel(&value["spec"]["template"]["spec"]) => {
            Role::Usurper
        }
        ("", "Pod") if is_operator && !runs_evenkeel(&value["spec"]) => Role::Usurper,
        ("apps", "Deployment") => Role::Deployment,
        ("batch", "Job") => Role::Job,
        ("", "ConfigMap") if value["metadata"]["annotations"].get(Manifest::VERIFICATION).is_some() => {
            Role::Verification
        }
        _ => Role::Plain,
    })
}

fn runs_evenkeel(pod: &Value) -> bool {
    pod["containers"].as_array().into_iter().flatten().any(|container| {
        let program = container["command"][0].as_str().and_then(|path| path.rsplit('/').next());
        program == Some("evenkeel") || container["args"][0] == "cluster-version"
    })
}
