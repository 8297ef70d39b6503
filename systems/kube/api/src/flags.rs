//! Values of command-line flags, spelt as Go programs take them.

use std::collections::BTreeMap;
use std::time::Duration;

/// A flag, or a file that it names, that cannot be used. The text names the flag.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct FlagError(pub String);

/// The feature gates that were set with `--feature-gates`.
#[derive(Clone, Debug, Default)]
pub struct Gates(pub BTreeMap<String, bool>);

impl Gates {
    pub fn enabled(&self, gate: &str, by_default: bool) -> bool {
        self.0.get(gate).copied().unwrap_or(by_default)
    }
}

/// `90s`, `1h30m`, `0`.
pub fn duration(text: &str) -> Result<Duration, String> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let parsed = text.parse::<jiff::SignedDuration>().ok().and_then(|signed| signed.try_into().ok());
    parsed.ok_or_else(|| "expected a duration such as 30s, 5m or 1h30m".to_owned())
}

/// Declare such a flag with `num_args = 0..=1, require_equals = true, default_missing_value = "true"`
/// and `action = clap::ArgAction::Set`.
pub fn boolean(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("expected true or false".to_owned()),
    }
}
