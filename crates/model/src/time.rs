//! Points in time as the API has them, with arithmetic that cannot overflow.

use std::fmt;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, int32, int64, skip_field};
use serde::{Deserialize, Serialize, Serializer};

/// Written to JSON in whole seconds, which is all that the server stores.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, schemars::JsonSchema,
)]
#[schemars(with = "String", description = "")]
pub struct Time(pub Timestamp);

impl Time {
    pub fn from_second(second: i64) -> Self {
        Self::default().plus_seconds(second)
    }

    pub fn as_second(self) -> i64 {
        self.0.as_second()
    }

    pub fn whole_seconds(self) -> Self {
        Self::from_second(self.as_second())
    }

    pub fn plus(self, duration: Duration) -> Self {
        self.shifted(SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX))
    }

    pub fn plus_seconds(self, seconds: i64) -> Self {
        self.shifted(SignedDuration::from_secs(seconds))
    }

    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.duration_since(earlier.0).try_into().unwrap_or_default()
    }

    fn shifted(self, by: SignedDuration) -> Self {
        let limit = if by.is_negative() { Timestamp::MIN } else { Timestamp::MAX };
        Self(self.0.checked_add(by).unwrap_or(limit))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.whole_seconds().0.fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Reads both `Time` and `MicroTime`. Go's zero time is an empty message, which reads as the default.
impl prost::Message for Time {
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), prost::DecodeError> {
        let (mut seconds, mut nanoseconds) = (0, 0);
        match tag {
            1 => int64::merge(wire_type, &mut seconds, buf, context)?,
            2 => int32::merge(wire_type, &mut nanoseconds, buf, context)?,
            _ => skip_field(wire_type, tag, buf, context)?,
        }
        *self = self.plus_seconds(seconds).shifted(SignedDuration::from_nanos(nanoseconds.into()));
        Ok(())
    }

    fn encode_raw(&self, buf: &mut impl BufMut) {
        int64::encode(1, &self.as_second(), buf);
    }

    fn encoded_len(&self) -> usize {
        int64::encoded_len(1, &self.as_second())
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}
