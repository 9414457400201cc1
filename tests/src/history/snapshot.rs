//! Checks a list that states its own version.

use super::{Filter, Object, Rule, Truth, Violation};

/// The answer to a list of the Kubernetes API, or to a consistent `List`.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The lowest version that the request allowed. For a consistent read, it is that of the last
    /// write which had been acknowledged when the request was sent.
    pub floor: u64,
    pub version: u64,
    /// In any order.
    pub objects: Vec<Object>,
}

impl Snapshot {
    /// Checks that it is recent enough, and has exactly the matching objects of its version. The
    /// objects of a version that the truth has forgotten are not checked.
    pub fn check(&self, truth: &Truth, filter: &Filter) -> Result<(), Violation> {
        let Self { floor, version, .. } = *self;
        if version < floor {
            return Rule::StaleRead.broken(format!("a list at {version} had to reach {floor}"));
        }
        if version < truth.base() {
            return Ok(());
        }
        let mut listed: Vec<_> = self.objects.iter().collect();
        listed.sort_by_key(|object| &object.key);
        let state = truth.at(version);
        let due: Vec<_> = state.values().filter(|object| filter.matches(object)).collect();
        let mut pairs = (0..listed.len().max(due.len())).map(|i| (listed.get(i), due.get(i)));
        pairs.find(|(got, due)| got != due).map_or(Ok(()), |(got, due)| {
            Rule::TornSnapshot
                .broken(format!("a list at {version} has {got:?} in place of {due:?}"))
        })
    }
}
