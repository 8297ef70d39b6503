//! Values as upstream's conditions and Events spell them.

use evenkeel_model::{Requirement, Selector};

/// As Go prints the struct.
pub fn selector_text(selector: Option<&Selector>) -> String {
    let Some(selector) = selector else { return "nil".to_owned() };
    let labels = selector.match_labels.iter().map(|(key, value)| format!("{key}: {value},"));
    let expressions = selector.match_expressions.iter().map(|Requirement { key, operator, values }| {
        format!("LabelSelectorRequirement{{Key:{key},Operator:{operator},Values:[{}],}},", values.join(" "))
    });
    format!(
        "&LabelSelector{{MatchLabels:map[string]string{{{}}},MatchExpressions:[]LabelSelectorRequirement{{{}}},}}",
        labels.collect::<String>(),
        expressions.collect::<String>()
    )
}
