//! What a YAML scalar means to Kubernetes: YAML 1.1, without base 60, and with dates left as text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Number, Value};

/// `tag` is that of `!!tag`, or anything else for a tag of the file's own.
pub(crate) fn resolve(text: &str, is_plain: bool, tag: Option<&str>) -> Result<Value, String> {
    match tag {
        None if is_plain => plain(text),
        Some(tag @ ("null" | "bool" | "int" | "float")) => match (tag, plain(text)?) {
            ("null", value @ Value::Null) | ("bool", value @ Value::Bool(_)) => Ok(value),
            (_, Value::Number(number)) if tag == "float" || (tag == "int" && !number.is_f64()) => {
                Ok(number.into())
            }
            _ => Err(format!("the value does not fit its tag !!{tag}")),
        },
        Some("binary") => match BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into()),
            Err(_) => Err("the !!binary value is not base64".into()),
        },
        _ => Ok(text.into()),
    }
}

fn plain(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ if matches!(text, ".nan" | ".NaN" | ".NAN")
            || matches!(unsigned(text), ".inf" | ".Inf" | ".INF") =>
        {
            return Err(format!("JSON has no {text}; quote it if it is text"));
        }
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first))
        || text.starts_with("._")
    {
        return None;
    }
    let text = text.replace('_', "");
    integer(&text).or_else(|| float(text.parse().ok()?))
}

fn integer(text: &str) -> Option<Number> {
    let (radix, digits) = match unsigned(text).as_bytes() {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        [b'0', b'o' | b'O', digits @ ..] => (8, digits),
        [b'0', b'b' | b'B', digits @ ..] => (2, digits),
        digits @ [b'0', ..] => (8, digits),
        digits => (10, digits),
    };
    let digits = str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?;
    let size = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') { 0i64.checked_sub_unsigned(size).map(Number::from) } else { Some(size.into()) }
}

/// A whole number becomes an integer, as it does on its way through the API server.
pub(crate) fn float(value: f64) -> Option<Number> {
    let is_whole = value.fract() == 0.0 && value.abs() < i64::MAX as f64;
    if is_whole { Some((value as i64).into()) } else { Number::from_f64(value) }
}
