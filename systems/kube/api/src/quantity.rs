//! Resource quantities: `100m`, `1.5Gi`, `2e3`.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, skip_field, string};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub type ResourceList = BTreeMap<String, Quantity>;

const NANO: i128 = 1_000_000_000;
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// Exact to a billionth. It compares by value, prints in the server's canonical form, and
/// saturates rather than overflows.
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

impl Quantity {
    pub fn from_units(units: i64) -> Self {
        Self { nanos: i128::from(units) * NANO, notation: Notation::Decimal }
    }

    pub fn from_millis(millis: i64) -> Self {
        Self { nanos: i128::from(millis) * 1_000_000, notation: Notation::Decimal }
    }

    /// Rounded away from zero.
    pub fn units(self) -> i64 {
        self.rounded(NANO)
    }

    /// Rounded away from zero.
    pub fn millis(self) -> i64 {
        self.rounded(1_000_000)
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    #[must_use]
    pub fn times(self, factor: i64) -> Self {
        Self { nanos: self.nanos.saturating_mul(factor.into()), ..self }
    }

    /// The same amount, printed with suffixes such as `Mi`.
    #[must_use]
    pub fn in_binary(self) -> Self {
        Self { notation: Notation::Binary, ..self }
    }

    fn rounded(self, unit: i128) -> i64 {
        let size = i64::try_from(self.nanos.unsigned_abs().div_ceil(unit as u128)).unwrap_or(i64::MAX);
        if self.nanos < 0 { -size } else { size }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("not a quantity")]
pub struct NotAQuantity;

impl FromStr for Quantity {
    type Err = NotAQuantity;

    fn from_str(text: &str) -> Result<Self, NotAQuantity> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(NotAQuantity);
        }
        let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
        let (notation, twos, tens) = match (position(&DECIMAL_SUFFIXES), position(&BINARY_SUFFIXES)) {
            (Some(step), _) => (Notation::Decimal, 0, 3 * step as i64 - 9),
            (None, Some(step)) => (Notation::Binary, 10 * step, 0),
            (None, None) => {
                let exponent = suffix.strip_prefix(['e', 'E']).and_then(|digits| digits.parse::<i32>().ok());
                (Notation::Exponent, 0, exponent.ok_or(NotAQuantity)?.into())
            }
        };
        let digits = whole.bytes().chain(fraction.bytes());
        let mantissa =
            digits.fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
        let mantissa = mantissa.saturating_mul(1 << twos);
        let shift = tens + 9 - fraction.len() as i64;
        let scale = 10u128.saturating_pow(shift.unsigned_abs().min(64) as u32);
        let size = if shift < 0 { mantissa.div_ceil(scale) } else { mantissa.saturating_mul(scale) };
        let size = i128::try_from(size).unwrap_or(i128::MAX);
        Ok(Self { nanos: if text.starts_with('-') { -size } else { size }, notation })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reduce = |mut value: i128, base: i128, most: usize| {
            let mut steps = 0;
            while value % base == 0 && steps < most {
                (value, steps) = (value / base, steps + 1);
            }
            (value, steps)
        };
        if self.nanos == 0 {
            return f.write_str("0");
        }
        if self.notation == Notation::Binary && self.nanos % NANO == 0 && (self.nanos / NANO).abs() >= 1024 {
            let (value, steps) = reduce(self.nanos / NANO, 1024, BINARY_SUFFIXES.len() - 1);
            return write!(f, "{value}{}", BINARY_SUFFIXES[steps]);
        }
        match (self.notation, reduce(self.nanos, 1000, DECIMAL_SUFFIXES.len() - 1)) {
            (Notation::Exponent, (value, steps)) if steps != 3 => {
                write!(f, "{value}e{}", 3 * steps as i32 - 9)
            }
            (_, (value, steps)) => write!(f, "{value}{}", DECIMAL_SUFFIXES[steps]),
        }
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A sum is printed like its first term that is not zero.
impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let notation = if self.is_zero() { other.notation } else { self.notation };
        Self { nanos: self.nanos.saturating_add(other.nanos), notation }
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(other.times(-1))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            number => number.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

impl prost::Message for Quantity {
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), prost::DecodeError> {
        if tag != 1 {
            return skip_field(wire_type, tag, buf, context);
        }
        let mut text = String::new();
        string::merge(wire_type, &mut text, buf, context)?;
        // The server writes only the canonical form, which always parses.
        *self = text.parse().unwrap_or_default();
        Ok(())
    }

    fn encode_raw(&self, buf: &mut impl BufMut) {
        string::encode(1, &self.to_string(), buf);
    }

    fn encoded_len(&self) -> usize {
        string::encoded_len(1, &self.to_string())
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_the_canonical_form() {
        for (text, canonical) in [
            ("1000m", "1"),
            ("0.1", "100m"),
            ("1.5Gi", "1536Mi"),
            ("1024Mi", "1Gi"),
            ("0.5Ki", "512"),
            ("1000Ki", "1000Ki"),
            ("12000", "12k"),
            ("2e3", "2e3"),
            ("1E", "1E"),
            ("-1.5", "-1500m"),
            ("0.0000000001", "1n"),
            ("0Gi", "0"),
        ] {
            assert_eq!(text.parse::<Quantity>().unwrap().to_string(), canonical, "{text}");
        }
        for text in ["", "Gi", "1.2.3", "1 Gi", "1e", "1GB"] {
            assert_eq!(text.parse::<Quantity>(), Err(NotAQuantity), "{text}");
        }
    }

    #[test]
    fn sums_survive_printing_and_huge_values_saturate() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut quantity = || {
            let suffix = random.choice(["n", "m", "", "k", "G", "Ki", "Gi", "e4", "e-2"]).unwrap();
            format!("{}.{}{suffix}", random.i32(-5000..5000), random.u8(..)).parse::<Quantity>().unwrap()
        };
        for _ in 0..2000 {
            let (a, b) = (quantity(), quantity());
            assert_eq!((a + b).to_string().parse::<Quantity>().unwrap() - b, a);
        }
        let huge: Quantity = "9e2000000000".parse().unwrap();
        assert_eq!((huge + huge).units(), i64::MAX);
    }
}
