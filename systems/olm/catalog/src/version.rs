//! Semantic versions, and ranges in the notation that catalogs use.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version(pub semver::Version);

impl Default for Version {
    fn default() -> Self {
        Self(semver::Version::new(0, 0, 0))
    }
}

impl Version {
    /// Ignores build metadata.
    pub fn compare(&self, other: &Self) -> Ordering {
        self.0.cmp_precedence(&other.0)
    }
}

/// Also takes `v1.2.3` and `1.2`.
impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.trim().trim_start_matches('v');
        let padded = |zeros| semver::Version::parse(&format!("{bare}{zeros}"));
        let parsed = semver::Version::parse(bare).or_else(|_| padded(".0")).or_else(|_| padded(".0.0"));
        parsed.map(Self).map_err(|_| format!("{text:?} is not a semantic version"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Such as `>=1.2.0 <2.0.0 || 3.x`. Unlike Cargo's ranges, these hold the pre-releases within them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    text: Box<str>,
    alternatives: Vec<Vec<Comparison>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Comparison {
    /// Whether versions below, at and above `version` pass.
    passes: [bool; 3],
    version: Version,
    /// With a wildcard, the first version that it no longer stands for.
    until: Option<Version>,
}

impl Range {
    pub fn contains(&self, version: &Version) -> bool {
        let passes = |it: &Comparison| match (version.compare(&it.version), &it.until) {
            (Ordering::Less, _) => it.passes[0],
            (Ordering::Equal, _) => it.passes[1],
            (Ordering::Greater, Some(until)) if version.compare(until).is_lt() => it.passes[1],
            (Ordering::Greater, _) => it.passes[2],
        };
        self.alternatives.iter().any(|all| all.iter().all(passes))
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let alternatives = text.split("||").map(comparisons).collect::<Option<_>>();
        let alternatives = alternatives.ok_or_else(|| format!("{text:?} is not a range of versions"))?;
        Ok(Self { text: text.into(), alternatives })
    }
}

fn comparisons(mut text: &str) -> Option<Vec<Comparison>> {
    let mut all = Vec::new();
    while !text.trim().is_empty() {
        let (operator, rest) = text.split_at(text.find(|it: char| it.is_ascii_digit())?);
        let (operand, rest) = rest.split_once(' ').unwrap_or((rest, ""));
        let passes = match operator.trim().trim_end_matches('v').trim() {
            "" | "=" | "==" => [false, true, false],
            "!" | "!=" => [true, false, true],
            "<" => [true, false, false],
            "<=" => [true, true, false],
            ">" => [false, false, true],
            ">=" => [false, true, true],
            _ => return None,
        };
        let stem = operand.trim_end_matches(".x");
        let is_wild = stem != operand && stem.split('.').count() < 3;
        let version: Version = if is_wild { stem } else { operand }.parse().ok()?;
        let semver::Version { major, minor, .. } = version.0;
        let until = is_wild.then(|| match stem.contains('.') {
            true => Version(semver::Version::new(major, minor.saturating_add(1), 0)),
            false => Version(semver::Version::new(major.saturating_add(1), 0, 0)),
        });
        all.push(Comparison { passes, version, until });
        text = rest;
    }
    (!all.is_empty()).then_some(all)
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
