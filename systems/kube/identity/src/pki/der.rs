//! DER elements, taken apart and put together one level at a time.

use evenkeel_model::Time;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use yasna::models::{ObjectIdentifier, TaggedDerValue};
use yasna::tags::{TAG_BITSTRING, TAG_GENERALIZEDTIME, TAG_OID, TAG_SEQUENCE, TAG_UTCTIME};
use yasna::{DERWriter, PCBit, Tag};

pub type Element = TaggedDerValue;

pub fn parse(bytes: &[u8]) -> Option<Element> {
    yasna::parse_der(bytes, |reader| reader.read_tagged_der()).ok()
}

pub fn encode(element: &Element) -> Vec<u8> {
    yasna::construct_der(|writer| writer.write_tagged_der(element))
}

/// The members of a sequence, a set or an explicit tag.
pub fn members(element: &Element) -> Option<Vec<Element>> {
    let as_sequence =
        Element::from_tag_pc_and_bytes(TAG_SEQUENCE, PCBit::Constructed, element.value().to_vec());
    yasna::parse_der(&encode(&as_sequence), |reader| reader.collect_sequence_of(|it| it.read_tagged_der()))
        .ok()
}

pub fn constructed<'a>(tag: Tag, members: impl IntoIterator<Item = &'a Element>) -> Element {
    Element::from_tag_pc_and_bytes(tag, PCBit::Constructed, members.into_iter().flat_map(encode).collect())
}

pub fn sequence<'a>(members: impl IntoIterator<Item = &'a Element>) -> Element {
    constructed(TAG_SEQUENCE, members)
}

pub fn primitive(tag: Tag, content: impl Into<Vec<u8>>) -> Element {
    Element::from_tag_pc_and_bytes(tag, PCBit::Primitive, content.into())
}

fn written(write: impl FnOnce(DERWriter)) -> Element {
    parse(&yasna::construct_der(write)).expect("the writer's output is DER")
}

pub fn oid(arcs: &[u64]) -> Element {
    written(|writer| writer.write_oid(&ObjectIdentifier::from_slice(arcs)))
}

pub fn is_oid(element: &Element, arcs: &[u64]) -> bool {
    element.tag() == TAG_OID && element.value() == oid(arcs).value()
}

pub fn unsigned(big_endian: &[u8]) -> Element {
    written(|writer| writer.write_bigint_bytes(big_endian, true))
}

pub fn bit_string(bytes: &[u8]) -> Element {
    primitive(TAG_BITSTRING, [&[0], bytes].concat())
}

/// The value of the extension `id` in a sequence of extensions.
pub fn extension(extensions: &Element, id: &[u64]) -> Option<Element> {
    members(extensions)?.iter().filter_map(members).find_map(|fields| match fields.as_slice() {
        [found, .., value] if is_oid(found, id) => parse(value.value()),
        _ => None,
    })
}

const FOUR_DIGIT_YEARS: &str = "%Y%m%d%H%M%SZ";

/// RFC 5280 wants two digits for the years 1950 to 2049, and four for the others.
pub fn time(time: Time) -> Element {
    let civil = Offset::UTC.to_datetime(time.0);
    if (1950..2050).contains(&civil.year()) {
        primitive(TAG_UTCTIME, civil.strftime("%y%m%d%H%M%SZ").to_string())
    } else {
        primitive(TAG_GENERALIZEDTIME, civil.strftime(FOUR_DIGIT_YEARS).to_string())
    }
}

pub fn read_time(element: &Element) -> Option<Time> {
    let text = str::from_utf8(element.value()).ok()?;
    let century = match element.tag() {
        TAG_UTCTIME if text < "5" => "20",
        TAG_UTCTIME => "19",
        _ => "",
    };
    let civil = DateTime::strptime(FOUR_DIGIT_YEARS, format!("{century}{text}")).ok()?;
    // The usual "never", the last second of 9999, is a little beyond what a timestamp holds.
    Some(Time(Offset::UTC.to_timestamp(civil).unwrap_or(jiff::Timestamp::MAX)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_survive_in_both_forms() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let moment = Time::from_second(random.i64(-700_000_000..5_000_000_000));
            assert_eq!(read_time(&time(moment)), Some(moment));
        }
        assert!(read_time(&primitive(TAG_GENERALIZEDTIME, "99991231235959Z")).is_some());
    }
}
