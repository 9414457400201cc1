//! Finds the objects that have some values in an index.

use std::sync::Arc;

use super::{DecodedObject, Listing, View, filter::FEW};
use crate::{
    model::{Error, Pace, Reason, block_in_place_if_large},
    quota::Share,
    store::{Contents, Found, Index, MAX_VALUE_BYTES, Object, values_of},
};

impl View {
    /// A snapshot of the matching objects with any of `values` in an index, or if there is
    /// none, in any of those namespaces.
    pub async fn lookup(
        &self,
        index: Option<&Index>,
        values: &[String],
        limit: Option<usize>,
    ) -> Result<Listing, Error> {
        if values.iter().any(|value| value.len() > MAX_VALUE_BYTES) {
            let message = format!("a value in an index has at most {MAX_VALUE_BYTES} bytes");
            return Err(Reason::TooLarge.because(message));
        }
        let lookup = Lookup::new(index, values.iter().map(String::as_str));
        let most = self.filter.most_needed(limit);
        let (found, state) =
            self.read(|contents| lookup.find(contents, &self.filter.namespace, most))?;
        let payer = self.account.as_ref().filter(|_| found.unindexed.len() > FEW);
        let _permit = payer.map(|account| account.take(Share::Snapshots)).transpose()?;
        Ok(self.listing(lookup.complete(found).await, limit, state))
    }
}

pub struct Lookup<'a> {
    /// No index means `namespace`.
    index: Option<&'a Index>,
    /// Sorted, and each once.
    values: Vec<&'a str>,
}

impl<'a> Lookup<'a> {
    pub fn new(index: Option<&'a Index>, values: impl Iterator<Item = &'a str>) -> Self {
        // No index holds a longer value, and one would fail the whole lookup.
        let mut values: Vec<_> = values.filter(|value| value.len() <= MAX_VALUE_BYTES).collect();
        values.sort_unstable();
        values.dedup();
        Self { index, values }
    }

    /// The first step, under the store's lock: the objects of `namespace`, unfiltered, and of each
    /// value the first `most`.
    pub fn find(&self, contents: &Contents, namespace: &str, most: usize) -> Found {
        if let Some(index) = self.index {
            return contents.lookup(&index.by, &self.values, namespace, most).unwrap_or_default();
        }
        let names = self.values.iter().filter(|name| namespace.is_empty() || namespace == **name);
        let objects_of =
            |&name| contents.objects(name).take_while(move |o| o.key().namespace() == name);
        let objects = names.flat_map(|name| objects_of(name).take(most)).cloned().collect();
        Found { objects, unindexed: Vec::new() }
    }

    /// The second step: it adds the unindexed objects that have any of the values.
    pub async fn complete(&self, Found { mut objects, unindexed }: Found) -> Vec<Arc<Object>> {
        let Some(index) = self.index.filter(|_| !self.values.is_empty()) else { return objects };
        let mut pace = Pace::default();
        for object in unindexed.into_iter().map(DecodedObject::new) {
            let own = || values_of(&index.by, &object, || object.text()).0;
            let own = block_in_place_if_large(object.json_len(), own);
            if own.iter().any(|value| self.values.binary_search(&&**value).is_ok()) {
                objects.push(object.stored());
            }
            pace.keep().await;
        }
        objects
    }
}
