//! The order of values, and a sort whose memory follows its limit.

use std::{cmp::Ordering, sync::Arc};

use informerd_expression::Quantity;
use jiff::Timestamp;

use super::View;
use crate::{
    model::{Error, Extractor, Freshness, Reason, block_in_place_if_large},
    store::Object,
};

/// An object is sorted by this many of its values, and by this much of each.
const MAX_VALUES: usize = 8;
const MAX_TEXT_BYTES: usize = 256;

/// A value as it is sorted. An earlier variant comes first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SortValue {
    Number(Quantity),
    Time(Timestamp),
    Text(Box<[u8]>),
}

impl SortValue {
    pub fn of(text: &str) -> Self {
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        (Quantity::parse(text).or_else(|| beyond_quantities(text)).map(Self::Number))
            .or_else(|| text.parse().ok().map(Self::Time))
            .unwrap_or_else(|| Self::Text(natural(text)))
    }
}

/// A number that is too large for a quantity sorts at that end.
fn beyond_quantities(text: &str) -> Option<Quantity> {
    let number =
        text.parse::<f64>().ok().filter(|number| number.is_finite() && number.abs() > 1e29)?;
    Some(if number < 0.0 { Quantity::MIN } else { Quantity::MAX })
}

/// Bytes that compare as kubectl compares text: a run of digits is a number, and comes before any
/// other character. Of two equal numbers, the one with fewer leading zeros is first.
fn natural(text: &str) -> Box<[u8]> {
    let mut bytes = Vec::with_capacity(text.len());
    for run in text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if !run[0].is_ascii_digit() {
            bytes.extend(run);
            continue;
        }
        let (zeros, digits) = run.split_at(run.iter().take_while(|digit| **digit == b'0').count());
        let length = |part: &[u8]| u8::try_from(part.len()).unwrap_or(u8::MAX);
        bytes.extend([0, length(digits)]);
        bytes.extend(digits);
        bytes.push(length(zeros));
    }
    bytes.into()
}

#[derive(Clone, Debug)]
pub struct Order {
    /// Objects with the same values, or all if this is `None`, are in the order of their keys.
    pub by: Option<Extractor>,
    pub reverse: bool,
    pub limit: Option<usize>,
}

/// The first objects of one snapshot, in an order.
pub(super) struct Sorted {
    pub objects: Vec<Arc<Object>>,
    /// How many objects match, whatever the limit.
    pub total: usize,
    pub freshness: Freshness,
    /// The cache leaves fields out of its objects.
    pub partial: bool,
}

type Entry = (Box<[SortValue]>, Arc<Object>);

impl Order {
    /// It holds the values of at most twice the limit of objects.
    pub(super) async fn sort(&self, view: &View) -> Result<Sorted, Error> {
        let limit = self.limit.unwrap_or(usize::MAX);
        let mut entries = Vec::new();
        let mut total = 0;
        let mut has_any_value = false;
        let visit = view.list_within_share(None)?.visit(|object| {
            let values = self.by.as_ref().map(|by| by.values(object.text()));
            let values = values.and_then(|values| view.filter.recorded(&object, values));
            let values = values.iter().flatten().take(MAX_VALUES).map(|value| SortValue::of(value));
            let values: Box<[_]> = values.collect();
            has_any_value |= !values.is_empty();
            entries.push((values, object.stored()));
            total += 1;
            if entries.len() >= limit.saturating_mul(2) {
                self.keep_first(limit, &mut entries);
            }
            Ok(())
        });
        let freshness = visit.await?;
        // As in kubectl. With a limit, a typo would otherwise give other objects and no sign of it.
        if let Some(Extractor::Path(path)) =
            self.by.as_ref().filter(|_| total > 0 && !has_any_value)
        {
            return Err(Reason::InvalidPath.because(format!(
                "none of the {total} objects has a value at {path} to sort by: check the path, or \
                 for a field that all may lack write it as cel(object.?FIELD)"
            )));
        }
        self.keep_first(limit, &mut entries);
        let objects = entries.iter().map(|(_, object)| object.clone()).collect();
        Ok(Sorted { objects, total, freshness, partial: view.cache.scope.is_partial() })
    }

    fn keep_first(&self, limit: usize, entries: &mut Vec<Entry>) {
        block_in_place_if_large(entries.len() * 128, || entries.sort_by(|a, b| self.compare(a, b)));
        entries.truncate(limit);
    }

    fn compare(&self, a: &Entry, b: &Entry) -> Ordering {
        let ordering = (&a.0, a.1.key()).cmp(&(&b.0, b.1.key()));
        if self.reverse { ordering.reverse() } else { ordering }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_sort_as_what_they_are() {
        let ascending = "-1e300 -2 100m 0.5 9 10 1k 1Ki 500M 1.5Gi 9007199254740992 9007199254740993 1e300 \
            2026-01-01T09:00:00+09:00 2026-01-01T01:00:00Z 2026-01-01T01:00:00.5Z \
            1.2.9 1.10.0 NaN Pod a a2 a02 a10 a-1 false inf true é";
        let values: Vec<_> = ascending.split_whitespace().collect();
        for pair in values.windows(2) {
            assert!(SortValue::of(pair[0]) < SortValue::of(pair[1]), "{pair:?}");
        }
        assert_eq!(SortValue::of("1000m"), SortValue::of("1"));
    }
}
