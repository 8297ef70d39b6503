//! What one operator needs of another.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use crate::property::api;
use crate::{Api, Operator, Property, Range, Version};

/// Upstream's limit.
const MAX_CONSTRAINT_BYTES: usize = 64 << 10;
const MAX_RULE_ITERATIONS: u64 = 10_000;

/// One other operator has to meet the whole of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Requirement {
    Package {
        name: String,
        range: Range,
    },
    Api(Api),
    Label(String),
    Rule(Rule),
    All(Vec<Self>),
    Any(Vec<Self>),
    None(Vec<Self>),
    /// With its author's `failureMessage`.
    Explained(Box<Self>, String),
}

impl Requirement {
    pub(crate) fn package(value: &Value) -> Result<Self, String> {
        let name = value["packageName"].as_str().or(value["name"].as_str()).unwrap_or_default().to_owned();
        Ok(Self::Package { name, range: value["versionRange"].as_str().unwrap_or_default().parse()? })
    }

    pub(crate) fn constraint(value: &Value) -> Result<Self, String> {
        if value.to_string().len() > MAX_CONSTRAINT_BYTES {
            return Err(format!(
                "a constraint is larger than the limit of {} KiB",
                MAX_CONSTRAINT_BYTES >> 10
            ));
        }
        let parts = |of: &Value| -> Result<Vec<_>, _> {
            of["constraints"].as_array().into_iter().flatten().map(Self::constraint).collect()
        };
        let mut fields = value.as_object().into_iter().flatten().filter(|(_, it)| it.is_object());
        let requirement = match fields.next().map(|(name, it)| (name.as_str(), it)) {
            Some(("gvk", it)) => Self::Api(api(it)?),
            Some(("package", it)) => Self::package(it)?,
            Some(("cel", it)) => Self::Rule(Rule::new(it["rule"].as_str().unwrap_or_default())?),
            Some(("all", it)) => Self::All(parts(it)?),
            Some(("any", it)) => Self::Any(parts(it)?),
            Some(("not", it)) => Self::None(parts(it)?),
            _ => return Err("a constraint has none of gvk, package, cel, all, any and not".to_owned()),
        };
        Ok(match value["failureMessage"].as_str().filter(|it| !it.is_empty()) {
            Some(message) => Self::Explained(Box::new(requirement), message.to_owned()),
            None => requirement,
        })
    }

    pub fn is_met_by(&self, operator: &Operator) -> bool {
        match self {
            Self::Package { name, range } => operator.package == *name && range.contains(&operator.version),
            Self::Api(api) => operator.provides.contains(api),
            Self::Label(label) => operator.labels.contains(label),
            Self::Rule(rule) => rule.holds_for(operator).unwrap_or(false),
            Self::All(parts) => parts.iter().all(|part| part.is_met_by(operator)),
            Self::Any(parts) => parts.iter().any(|part| part.is_met_by(operator)),
            Self::None(parts) => !parts.iter().any(|part| part.is_met_by(operator)),
            Self::Explained(inner, _) => inner.is_met_by(operator),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |parts: &[Self]| parts.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::Package { name, range } => write!(f, "package {name} {range}"),
            Self::Api(api) => write!(f, "the API {api}"),
            Self::Label(label) => write!(f, "an operator labelled {label}"),
            Self::Rule(rule) => write!(f, "an operator for which {}", rule.text),
            Self::All(parts) => write!(f, "all of ({})", list(parts)),
            Self::Any(parts) => write!(f, "any of ({})", list(parts)),
            Self::None(parts) => write!(f, "none of ({})", list(parts)),
            Self::Explained(inner, message) => write!(f, "{inner} ({message})"),
        }
    }
}

/// A CEL expression over an operator's `properties`.
#[derive(Clone, Debug)]
pub struct Rule {
    text: String,
    program: Arc<cel::Program>,
}

static LANGUAGE: LazyLock<Arc<cel::Env>> = LazyLock::new(|| {
    let mut language = cel::Env::stdlib();
    language.set_options(cel::RuntimeOptions::default().with_max_iterations(MAX_RULE_ITERATIONS));
    Arc::new(language)
});

impl Rule {
    fn new(text: &str) -> Result<Self, String> {
        let program = LANGUAGE.compile(text).map_err(|_| format!("the rule {text:?} is not valid CEL"))?;
        Ok(Self { text: text.to_owned(), program: Arc::new(program) })
    }

    fn holds_for(&self, operator: &Operator) -> Option<bool> {
        let mut context = cel::Context::with_env(LANGUAGE.clone());
        context.add_variable("properties", Property::from_annotation(&operator.properties).ok()?).ok()?;
        context.add_function("semver_compare", compare_versions).ok()?;
        Some(self.program.execute(&context).ok()? == true.into())
    }
}

fn compare_versions(left: cel::Value, right: cel::Value) -> Result<i64, cel::ExecutionError> {
    let version = |value| -> Result<Version, _> {
        let text = match value {
            cel::Value::String(text) => text.to_string(),
            cel::Value::Float(number) => number.to_string(),
            cel::Value::Int(number) => number.to_string(),
            cel::Value::UInt(number) => number.to_string(),
            _ => String::new(),
        };
        text.parse().map_err(|why: String| cel::ExecutionError::function_error("semver_compare", why))
    };
    Ok(version(left)?.compare(&version(right)?) as i64)
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Rule {}

impl Hash for Rule {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}
