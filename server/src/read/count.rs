//! Counts of objects, in groups.

mod live;

use std::{collections::HashMap, mem::take, sync::Arc};

use informerd_expression::Failure;
pub use live::LiveCount;

use super::{DecodedObject, Query, Reader, View, index_by, order::SortValue};
use crate::{
    model::{
        Error, Freshness, IndexBy, Inputs, Reason, block_in_place_if_large, evaluate,
        refuse_unwrapped,
    },
    store::{Groups, values_of},
};

/// The groups go in one message, which a client takes up to 4 MiB.
const MAX_GROUP_BYTES: usize = 3 << 20;
/// What a group takes in a message, beside its value.
const GROUP_OVERHEAD: usize = 16;

pub struct Count {
    pub total: u64,
    /// In the order of their values.
    pub groups: Groups,
    /// The objects that have no value to be grouped by.
    pub ungrouped: u64,
    pub freshness: Freshness,
}

/// The distinct values of an object. `None` if the count has no groups.
type Values = Option<Vec<Box<str>>>;

enum GroupBy {
    Nothing,
    Namespace,
    Values(IndexBy),
}

impl GroupBy {
    fn inputs(&self) -> Inputs {
        if let Self::Values(by) = self { by.into() } else { Inputs::default() }
    }

    /// The values of a version that enters the count. A failure is counted.
    fn of_new(&self, view: &View, object: &DecodedObject) -> Values {
        self.values(object).map(|values| view.filter.recorded(object, values).unwrap_or_default())
    }

    /// The values that a version had when it entered.
    fn of_old(&self, object: &DecodedObject) -> Values {
        self.values(object).map(Result::unwrap_or_default)
    }

    fn values(&self, object: &DecodedObject) -> Option<Result<Vec<Box<str>>, Failure>> {
        let bytes = object.json_len();
        let values = match self {
            Self::Nothing => return None,
            Self::Namespace => {
                let namespace = Some(object.key().namespace()).filter(|name| !name.is_empty());
                Ok(namespace.map(Box::from).into_iter().collect())
            }
            Self::Values(IndexBy::Expression(expression)) => {
                let values = evaluate(bytes, |limit| expression.values(object.text(), limit));
                values.map(|values| values.into_iter().map(Box::from).collect())
            }
            Self::Values(by) => {
                Ok(block_in_place_if_large(bytes, || values_of(by, object, || object.text()).0))
            }
        };
        Some(values.map(|mut values: Vec<_>| {
            values.sort_unstable();
            values.dedup();
            values
        }))
    }
}

/// A count that objects are added to and removed from.
#[derive(Default)]
struct Tally {
    total: u64,
    ungrouped: u64,
    groups: HashMap<Arc<str>, u64>,
    bytes: usize,
    /// The groups that have been touched since the last report, each with its count in that.
    reported: HashMap<Arc<str>, u64>,
}

impl Tally {
    fn add(&mut self, values: Values) -> Result<(), Error> {
        self.apply(values, 1);
        check_size(self.bytes)
    }

    fn remove(&mut self, values: Values) {
        self.apply(values, -1);
    }

    fn apply(&mut self, values: Values, change: i64) {
        self.total = self.total.saturating_add_signed(change);
        if values.as_ref().is_some_and(Vec::is_empty) {
            self.ungrouped = self.ungrouped.saturating_add_signed(change);
        }
        for value in values.into_iter().flatten() {
            let (value, before) =
                self.groups.remove_entry(&*value).unwrap_or_else(|| (value.into(), 0));
            let after = before.saturating_add_signed(change);
            let size = |count| if count > 0 { value.len() + GROUP_OVERHEAD } else { 0 };
            self.bytes = self.bytes + size(after) - size(before);
            self.reported.entry(value.clone()).or_insert(before);
            if after > 0 {
                self.groups.insert(value, after);
            }
        }
    }

    /// The count, with only the groups that differ from the last report. One that has gone has 0.
    fn report(&mut self, freshness: Freshness) -> Count {
        let changed = take(&mut self.reported).into_iter().filter_map(|(value, before)| {
            let now = self.groups.get(&value).copied().unwrap_or_default();
            (now != before).then_some((value, now))
        });
        Count {
            total: self.total,
            groups: sorted(changed.collect()),
            ungrouped: self.ungrouped,
            freshness,
        }
    }
}

fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes <= MAX_GROUP_BYTES {
        return Ok(());
    }
    Err(Reason::TooLarge.because(format!(
        "the groups take more than {MAX_GROUP_BYTES} bytes: count fewer objects, or group them by \
         something coarser"
    )))
}

fn size(groups: &[(Arc<str>, u64)]) -> usize {
    groups.iter().map(|(value, _)| value.len() + GROUP_OVERHEAD).sum()
}

fn sorted(mut groups: Groups) -> Groups {
    block_in_place_if_large(groups.len() * 128, || {
        groups.sort_by_cached_key(|(value, _)| (SortValue::of(value), value.clone()));
    });
    groups
}

impl Reader {
    pub async fn count(&self, query: &Query, group_by: &str) -> Result<Count, Error> {
        let by = self.group_by(query, group_by).await?;
        let view = self.open_to_list(query, &by.inputs()).await?;
        if let Some(count) = self.count_without_a_scan(&view, &by).await? {
            check_size(size(&count.groups))?;
            return Ok(count);
        }
        let mut tally = Tally::default();
        let freshness = view
            .list_within_share(None)?
            .visit(|object| tally.add(by.of_new(&view, &object)))
            .await?;
        Ok(tally.report(freshness))
    }

    async fn group_by(&self, query: &Query, text: &str) -> Result<GroupBy, Error> {
        if text.is_empty() {
            return Ok(GroupBy::Nothing);
        }
        refuse_unwrapped("group_by", text)?;
        if !text.starts_with("cel(")
            && text.contains(',')
            && text.split(',').any(|part| part.trim() == "namespace")
        {
            return Err(Reason::InvalidPath.because(
                "commas join paths, and `namespace` is none. To count pairs, write an expression such \
                 as cel(object.metadata.namespace + ' ' + object.status.phase)",
            ));
        }
        let name = self.registry.resolve(&query.resource, self.deadline).await?;
        Ok(index_by(&self.registry, &name.resource, text)?
            .map_or(GroupBy::Namespace, GroupBy::Values))
    }

    /// Counts in the store or in an index, if every object of the namespace matches. An expression
    /// is always evaluated, since its failures are to be reported.
    async fn count_without_a_scan(
        &self,
        view: &View,
        by: &GroupBy,
    ) -> Result<Option<Count>, Error> {
        if !view.filter.takes_all()
            || view.filter.errors.is_some()
            || matches!(by, GroupBy::Namespace)
        {
            return Ok(None);
        }
        if let GroupBy::Values(by) = by
            && view.filter.namespace.is_empty()
            && !view.is_small()
        {
            view.index_automatically(by, &self.registry, self.deadline).await;
        }
        let namespace = &*view.filter.namespace;
        let (counted, freshness) = view.read(|contents| {
            let total = if namespace.is_empty() {
                contents.count()
            } else {
                contents.objects(namespace).count()
            } as u64;
            let GroupBy::Values(by) = by else { return Some((total, (Vec::new(), total))) };
            Some((total, contents.count_by(by, namespace)?))
        })?;
        Ok(counted.map(|(total, (groups, grouped))| Count {
            total,
            groups: sorted(groups),
            ungrouped: total - grouped,
            freshness,
        }))
    }
}
