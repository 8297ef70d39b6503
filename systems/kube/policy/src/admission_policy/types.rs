//! CEL's types, as far as the checker tells them apart.

use std::fmt;

use super::schema::Record;

#[derive(Clone, PartialEq)]
pub enum Type<'s> {
    /// Anything, including all that the checker does not know. It never causes a warning.
    Dyn,
    /// What has been warned of already.
    Error,
    /// The element of an empty literal, which takes the type of whatever it meets.
    Free,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Timestamp,
    Duration,
    List(Box<Self>),
    Map(Box<Self>, Box<Self>),
    Optional(Box<Self>),
    Record(Record<'s>),
}

impl Type<'_> {
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Dyn | Self::Error | Self::Free)
    }

    pub fn fits(&self, other: &Self) -> bool {
        self.join(other).is_some()
    }

    /// The type that covers both, if they may stand in the same place.
    pub fn join(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (a, b) if a == b => a.clone(),
            (Self::Free, known) | (known, Self::Free) => known.clone(),
            (a, b) if a.is_unknown() || b.is_unknown() => Self::Dyn,
            (Self::List(a), Self::List(b)) => Self::List(a.join(b)?.into()),
            (Self::Optional(a), Self::Optional(b)) => Self::Optional(a.join(b)?.into()),
            (Self::Map(a, x), Self::Map(b, y)) => Self::Map(a.join(b)?.into(), x.join(y)?.into()),
            (Self::Record(_), Self::Record(_)) => Self::Dyn,
            (Self::Null, nullable) | (nullable, Self::Null) => match nullable {
                Self::Record(_) | Self::Optional(_) | Self::Timestamp | Self::Duration => Self::Dyn,
                _ => return None,
            },
            _ => return None,
        })
    }

    /// The type as a policy's variable has it.
    pub fn as_variable(&self) -> Self {
        match self {
            Self::List(element) => Self::List(element.as_variable().into()),
            Self::Map(key, value) => Self::Map(key.as_variable().into(), value.as_variable().into()),
            Self::Record(_) | Self::Optional(_) | Self::Error | Self::Free => Self::Dyn,
            plain => plain.clone(),
        }
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dyn | Self::Free => "dyn",
            Self::Error => "!error!",
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Timestamp => "timestamp",
            Self::Duration => "duration",
            Self::List(element) => return write!(f, "list({element})"),
            Self::Map(key, value) => return write!(f, "map({key}, {value})"),
            Self::Optional(value) => return write!(f, "optional_type({value})"),
            Self::Record(record) => &record.name,
        })
    }
}
