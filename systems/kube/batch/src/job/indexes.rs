//! Sets of completion indexes, written as `1,3-5`.

use std::fmt;
use std::ops::Range;

/// Sorted ranges with gaps between them, so that a million indexes cost what their text does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Indexes(Vec<Range<usize>>);

impl Indexes {
    /// Leaves out what it cannot read, and indexes that the Job no longer has.
    pub fn parse(text: &str, completions: usize) -> Self {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.parse().ok()?..last.parse::<usize>().ok()?.saturating_add(1).min(completions))
        };
        Self::merged(text.split(',').filter_map(range).collect())
    }

    fn merged(mut ranges: Vec<Range<usize>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
        Self(ranges)
    }

    pub fn with(&self, more: impl IntoIterator<Item = usize>) -> Self {
        let more = more.into_iter().map(|index| index..index.saturating_add(1));
        Self::merged(self.0.iter().cloned().chain(more).collect())
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::merged([self.0.as_slice(), &other.0].concat())
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(Range::len).sum()
    }

    pub fn count_shared_with(&self, other: &Self) -> usize {
        self.count() + other.count() - self.union(other).count()
    }

    pub fn contains(&self, index: usize) -> bool {
        self.0.get(self.0.partition_point(|range| range.end <= index)).is_some_and(|it| it.contains(&index))
    }

    /// The indexes below `completions` that are not in the set, lowest first.
    pub fn missing(&self, completions: usize) -> impl Iterator<Item = usize> {
        let starts = [0].into_iter().chain(self.0.iter().map(|range| range.end));
        let ends = self.0.iter().map(|range| range.start).chain([completions]);
        starts.zip(ends).flat_map(move |(start, end)| start..end.min(completions))
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, range) in self.0.iter().enumerate() {
            write!(f, "{}{}", if position == 0 { "" } else { "," }, range.start)?;
            match range.len() {
                1 => {}
                2 => write!(f, ",{}", range.end - 1)?,
                _ => write!(f, "-{}", range.end - 1)?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn reads_and_writes_the_api_form() {
        assert_eq!(Indexes::parse("1,3-5", 9).with([2, 7, 8]).to_string(), "1-5,7,8");
        assert_eq!(Indexes::parse("0,x,2-9,12", 5).to_string(), "0,2-4");
        assert_eq!(Indexes::parse("", 5).count(), 0);
    }

    #[test]
    fn agrees_with_a_plain_set() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut draw = || (0..random.usize(0..20)).map(|_| random.usize(0..20)).collect::<BTreeSet<_>>();
            let (plain, other) = (draw(), draw());
            let indexes = Indexes::default().with(plain.clone());
            assert_eq!(Indexes::parse(&indexes.to_string(), 20), indexes);
            assert!((0..22).all(|index| indexes.contains(index) == plain.contains(&index)));
            assert!(indexes.missing(15).eq((0..15).filter(|index| !plain.contains(index))));
            let shared = indexes.count_shared_with(&Indexes::default().with(other.clone()));
            assert_eq!(shared, plain.intersection(&other).count());
        }
    }
}
