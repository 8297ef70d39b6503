//! Reads a label selector in the form that `kubectl -l` takes.

use std::str::FromStr;

use crate::{Requirement, Selector};

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|it| {
            in_set = (in_set || it == '(') && it != ')';
            it == ',' && !in_set
        });
        let match_expressions = terms.map(|term| requirement(term.trim())).collect::<Option<_>>();
        let match_expressions =
            match_expressions.ok_or_else(|| format!("{text:?} is not a label selector"))?;
        Ok(Self { match_expressions, ..Self::default() })
    }
}

fn is_in_value(it: char) -> bool {
    it.is_ascii_alphanumeric() || "-_.".contains(it)
}

fn requirement(term: &str) -> Option<Requirement> {
    let (negated, term) = term.strip_prefix('!').map_or((false, term), |rest| (true, rest.trim_start()));
    let (key, rest) = term.split_at(term.find(|it| !is_in_value(it) && it != '/').unwrap_or(term.len()));
    let rest = rest.trim_start();
    let after = |operator: &str| rest.strip_prefix(operator).map(str::trim);
    let set =
        |operator: &str| Some(after(operator)?.strip_prefix('(')?.strip_suffix(')')?.split(',').collect());
    let number = |operator: &str| after(operator).filter(|it| it.parse::<i64>().is_ok());
    let (operator, values): (_, Vec<&str>) = if rest.is_empty() {
        (if negated { "DoesNotExist" } else { "Exists" }, Vec::new())
    } else if negated {
        return None;
    } else if let Some(value) = after("==").or(after("=")) {
        ("In", vec![value])
    } else if let Some(value) = after("!=") {
        ("NotIn", vec![value])
    } else if let Some(value) = number(">") {
        ("Gt", vec![value])
    } else if let Some(value) = number("<") {
        ("Lt", vec![value])
    } else if let Some(values) = set("in") {
        ("In", values)
    } else {
        ("NotIn", set("notin")?)
    };
    let values: Vec<_> = values.into_iter().map(|value| value.trim().to_owned()).collect();
    let is_valid = !key.is_empty() && values.iter().all(|value| value.chars().all(is_in_value));
    is_valid.then(|| Requirement { key: key.to_owned(), operator: operator.to_owned(), values })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_operator() {
        let labels = [("a", "1"), ("x.io/role", ""), ("tier", "web")].into_iter().collect();
        let matches = |text: &str| text.parse::<Selector>().map(|selector| selector.matches(&labels));
        for text in
            ["", "a=1, tier == web", "x.io/role=", "a,!b", "tier in (db, web),a notin (2,3)", "a>0,a<2,b!=1"]
        {
            assert_eq!(matches(text), Ok(true), "{text}");
        }
        for text in ["a=2", "b=", "!a", "tier notin (web)", "a>1", "a!=1"] {
            assert_eq!(matches(text), Ok(false), "{text}");
        }
        for text in ["a=1,", "=1", "a in 1", "a b", "!a=1", "a>x", "a=b=c", "a in (1"] {
            assert!(matches(text).is_err(), "{text}");
        }
    }
}
