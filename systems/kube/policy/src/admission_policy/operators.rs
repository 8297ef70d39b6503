//! The types that CEL's operators take and give, and those that common functions give.

use cel::common::ast::operators as op;

use super::types::Type::{
    self, Bool, Bytes, Double, Duration, Int, List, Map, Optional, String, Timestamp, Uint,
};

/// `None` if no overload of an operator fits. Other functions accept anything.
pub fn result<'s>(function: &str, arguments: &[Type<'s>]) -> Option<Type<'s>> {
    let closed =
        |types: &[Type<'s>]| types.iter().map(|it| [it.clone(), it.clone(), it.clone()]).collect::<Vec<_>>();
    match (function, arguments) {
        (op::CONDITIONAL, [condition, a, b]) => a.join(b).filter(|_| condition.fits(&Bool)),
        (op::LOGICAL_NOT, [a]) => a.fits(&Bool).then_some(Bool),
        (op::NEGATE, [a]) => (a.fits(&Int) || a.fits(&Double)).then(|| a.clone()),
        (op::EQUALS | op::NOT_EQUALS, [a, b]) => a.fits(b).then_some(Bool),
        (op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, [a, b]) => {
            let is_number = |it: &Type| [Int, Uint, Double].iter().any(|number| it.fits(number));
            let alike = [Bool, String, Bytes, Timestamp, Duration].iter().any(|it| a.fits(it) && b.fits(it));
            (alike || is_number(a) && is_number(b)).then_some(Bool)
        }
        (op::ADD, [a @ List(_), b] | [a, b @ List(_)]) => a.join(b),
        (op::ADD, [a, b]) => {
            let times = [[Timestamp, Duration, Timestamp], [Duration, Timestamp, Timestamp]];
            choose(closed(&[Int, Uint, Double, String, Bytes, Duration]).into_iter().chain(times), a, b)
        }
        (op::SUBSTRACT, [a, b]) => {
            let times = [[Timestamp, Duration, Timestamp], [Timestamp, Timestamp, Duration]];
            choose(closed(&[Int, Uint, Double, Duration]).into_iter().chain(times), a, b)
        }
        (op::MULTIPLY | op::DIVIDE, [a, b]) => choose(closed(&[Int, Uint, Double]), a, b),
        (op::MODULO, [a, b]) => choose(closed(&[Int, Uint]), a, b),
        (op::IN, [a, List(member) | Map(member, _)]) => a.fits(member).then_some(Bool),
        (op::IN, [_, other]) => other.is_unknown().then_some(Bool),
        (op::INDEX | op::OPT_INDEX, [Optional(container), key]) => {
            Some(Optional(element(container, key)?.into()))
        }
        (op::OPT_INDEX, [container, key]) => Some(Optional(element(container, key)?.into())),
        (op::INDEX, [container, key]) => element(container, key),
        ("value", [Optional(value)]) => Some((**value).clone()),
        ("orValue", [Optional(value), other]) => Some(value.join(other).unwrap_or(Type::Dyn)),
        ("size" | "int", [_]) => Some(Int),
        ("double", [_]) => Some(Double),
        ("timestamp", [_]) => Some(Timestamp),
        ("duration", [_]) => Some(Duration),
        (
            "string" | "lowerAscii" | "upperAscii" | "trim" | "replace" | "substring" | "join" | "format",
            _,
        ) => Some(String),
        ("split", _) => Some(List(String.into())),
        ("startsWith" | "endsWith" | "contains" | "matches" | "hasValue", _) => Some(Bool),
        _ => Some(Type::Dyn),
    }
}

/// Each overload is two operands and a result.
fn choose<'s>(
    overloads: impl IntoIterator<Item = [Type<'s>; 3]>,
    a: &Type<'s>,
    b: &Type<'s>,
) -> Option<Type<'s>> {
    let fitting = overloads.into_iter().filter(|[left, right, _]| a.fits(left) && b.fits(right));
    fitting.map(|[.., result]| result).reduce(|one, other| if one == other { one } else { Type::Dyn })
}

fn element<'s>(container: &Type<'s>, index: &Type<'s>) -> Option<Type<'s>> {
    match container {
        List(element) => index.fits(&Int).then(|| (**element).clone()),
        Map(key, value) => index.fits(key).then(|| (**value).clone()),
        other => other.is_unknown().then_some(Type::Dyn),
    }
}
