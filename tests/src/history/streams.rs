//! Checks one watcher of a cache that may watch each namespace separately.
//!
//! Such a cache promises order only within a namespace. So each namespace of the watcher gets a
//! [`Stream`] of its own, which sees that namespace's events and every other kind of step.

use super::{Filter, Gap, Stream, Truth, Violation, WatchStep};

#[derive(Debug)]
pub struct Streams {
    /// The namespaces that the cache watches separately. Empty for a cluster-wide cache.
    namespaces: Vec<String>,
    /// Each stream with its namespace, or else one stream for all that the watcher gets.
    streams: Vec<(Option<String>, Stream)>,
}

impl Streams {
    pub fn new(namespaces: &[&str]) -> Self {
        let namespaces = namespaces.iter().map(|&namespace| namespace.into()).collect();
        Self { namespaces, streams: vec![Default::default()] }
    }

    /// Checks the next steps. `gap` is where the cache relisted since the last rest, if it did.
    pub fn feed(
        &mut self,
        truth: &Truth,
        gap: Option<Gap>,
        steps: &[WatchStep],
    ) -> Result<(), Violation> {
        for steps in steps.chunk_by(|_, next| !matches!(next, WatchStep::Joined(_))) {
            if let WatchStep::Joined(filter) = &steps[0] {
                self.join(filter);
            }
            for index in 0..self.streams.len() {
                let share: Vec<_> = steps.iter().filter_map(|s| self.share(index, s)).collect();
                self.streams[index].1.feed(truth, gap, &share)?;
            }
        }
        Ok(())
    }

    /// Checks that the watcher has every write. If so, the truth may forget them.
    pub fn check_at_rest(&mut self, truth: &Truth, gap: Option<Gap>) -> Result<(), Violation> {
        self.streams.iter_mut().try_for_each(|(_, stream)| stream.check_at_rest(truth, gap))
    }

    fn join(&mut self, filter: &Filter) {
        self.streams = if filter.namespace.is_some() || self.namespaces.is_empty() {
            vec![Default::default()]
        } else {
            self.namespaces.iter().map(|name| (Some(name.clone()), Stream::default())).collect()
        };
    }

    /// What the stream at `index` sees of `step`.
    fn share(&self, index: usize, step: &WatchStep) -> Option<WatchStep> {
        match (step, &self.streams[index].0) {
            (WatchStep::Joined(filter), Some(namespace)) => Some(WatchStep::Joined(Filter {
                namespace: Some(namespace.clone()),
                ..filter.clone()
            })),
            (WatchStep::Event(event), Some(_)) => {
                let owner = self.namespaces.iter().position(|n| n == event.object.namespace());
                // An event from any other namespace goes to the first stream, which rejects it.
                (owner.unwrap_or(0) == index).then(|| step.clone())
            }
            _ => Some(step.clone()),
        }
    }
}
