//! A field that holds a number, or a percentage or name.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum IntOrString {
    Int(i32),
    String(String),
}

impl Default for IntOrString {
    fn default() -> Self {
        Self::Int(0)
    }
}

impl IntOrString {
    /// The number, or the percentage of `total` rounded up. `None` for other text.
    pub fn of_rounded_up(&self, total: i32) -> Option<i32> {
        self.of(total, 99)
    }

    pub fn of_rounded_down(&self, total: i32) -> Option<i32> {
        self.of(total, 0)
    }

    fn of(&self, total: i32, bias: i64) -> Option<i32> {
        match self {
            Self::Int(number) => Some(*number),
            Self::String(text) => {
                let percent: i32 = text.strip_suffix('%')?.parse().ok()?;
                Some(((i64::from(percent) * i64::from(total) + bias) / 100).try_into().unwrap_or(i32::MAX))
            }
        }
    }
}
