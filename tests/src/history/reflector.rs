//! Checks a client of the Kubernetes API that lists and then watches, across its connections.
//!
//! Such a client resumes from the last version that it saw, so no gap excuses anything: after a
//! list, the true writes and its selector determine each event exactly. What the listener passes on
//! is checked too, since a watch from the cache has to join up with one from the apiserver.

use std::mem;

use super::{Change, Event, Filter, Object, Rule, Snapshot, Truth, Violation, Write};

/// One step of a reflector's recording.
#[derive(Clone, Debug)]
pub enum HttpStep {
    /// The client starts afresh. Its filter has only a namespace and a color.
    Joined(Filter),
    /// The client is about to ask for a list or a streaming list, at this version or a later one.
    Listing {
        floor: u64,
    },
    /// A successful reply begins, from the cache or else from the apiserver.
    Opened {
        served: bool,
    },
    /// ADDED, MODIFIED or DELETED. An item of a list counts as ADDED.
    Event(Change, Object),
    /// The list or the initial events are complete.
    Listed {
        version: u64,
    },
    Bookmark(u64),
    /// An ERROR event with this code.
    Error(u64),
    /// A request failed or a stream broke, as a fault may cause. It only goes into a message.
    Interrupted(String),
    /// A reply that no fault explains.
    Refused(String),
}

/// How much of what reflectors got came from a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HttpCounts {
    /// Lists and streaming lists.
    pub served_lists: usize,
    /// Events, without the initial ones.
    pub served_events: usize,
    pub served_bookmarks: usize,
    /// ERROR events with 410.
    pub served_expiries: usize,
    pub passed_on_events: usize,
}

/// What one reflector has been told so far.
#[derive(Debug, Default)]
pub struct Reflector {
    filter: Filter,
    /// The list that has been asked for and is not complete.
    snapshot: Option<Snapshot>,
    /// The version from which the client would resume. It is `None` until a list is complete.
    version: Option<u64>,
    /// The version up to which it has had every event. Unlike `version`, it is never beyond the
    /// last known write, so a version from the future can't excuse the loss of later writes.
    position: u64,
    is_served: bool,
    last_interruption: String,
}

impl Reflector {
    /// Checks the next steps, and adds them to `counts`.
    pub fn feed(
        &mut self,
        truth: &Truth,
        steps: &[HttpStep],
        counts: &mut HttpCounts,
    ) -> Result<(), Violation> {
        for (index, step) in steps.iter().enumerate() {
            self.count(step, counts);
            self.step(truth, step).map_err(|mut violation| {
                let comes_later = |(_, missed): (Change, Object)| {
                    let later = &steps[index..];
                    later.iter().any(|step| matches!(step, HttpStep::Event(_, o) if *o == missed))
                };
                if violation.rule == Rule::Lost
                    && matches!(step, HttpStep::Event(..))
                    && self.first_until(truth, u64::MAX).is_some_and(comes_later)
                {
                    violation.rule = Rule::Reordered;
                }
                let source = if self.is_served { "the cache" } else { "the apiserver" };
                violation.detail += &format!("; at {step:?} from {source}, with {:?}", self.filter);
                violation
            })?;
        }
        Ok(())
    }

    /// Checks that the client has every write. If so, the truth may forget them.
    pub fn check_at_rest(&self, truth: &Truth) -> Result<(), Violation> {
        let verdict = match self.version {
            Some(_) => self.check_complete(truth, u64::MAX),
            None => Rule::Protocol.broken("a list never ended"),
        };
        verdict.map_err(|mut violation| {
            violation.detail += &format!("; last interrupted by {:?}", self.last_interruption);
            violation
        })
    }

    fn step(&mut self, truth: &Truth, step: &HttpStep) -> Result<(), Violation> {
        match (step, &mut self.snapshot) {
            (HttpStep::Joined(filter), _) => {
                *self = Self { filter: filter.clone(), ..Self::default() }
            }
            (HttpStep::Listing { floor }, _) => {
                // No rest ends while a list is awaited, and every cache has reached the last rest.
                let floor = self.version_at_rest(truth).max(*floor);
                self.snapshot = Some(Snapshot { floor, ..Snapshot::default() });
                self.version = None;
            }
            (HttpStep::Opened { served }, _) => self.is_served = *served,
            (HttpStep::Interrupted(why), _) => self.last_interruption.clone_from(why),
            (HttpStep::Refused(error), _) => return Rule::Protocol.broken(error),
            (HttpStep::Error(code), _) if self.is_served && *code != 410 => {
                return Rule::Protocol.broken("the only ERROR from a cache is 410");
            }
            (HttpStep::Error(_), _) => {}
            (HttpStep::Event(Change::Added, object), Some(snapshot)) => {
                snapshot.objects.push(object.clone());
            }
            (HttpStep::Event(..) | HttpStep::Bookmark(_), Some(_)) => {
                return Rule::Protocol.broken("the initial events have not ended");
            }
            (&HttpStep::Listed { version }, Some(snapshot)) => {
                Snapshot { version, ..mem::take(snapshot) }.check(truth, &self.filter)?;
                self.snapshot = None;
                self.move_to(truth, version);
            }
            (HttpStep::Listed { .. }, None) => {
                return Rule::Protocol.broken("initial events ended that were not asked for");
            }
            (HttpStep::Event(change, object), None) => {
                self.check_event(truth, *change, object)?;
                self.move_to(truth, object.version);
            }
            (&HttpStep::Bookmark(version), None) => {
                let held = self.held_version()?;
                if version < held {
                    return Rule::WentBack.broken(format!("the client was at {held}"));
                }
                self.check_complete(truth, version)?;
                self.move_to(truth, version);
            }
        }
        Ok(())
    }

    fn count(&self, step: &HttpStep, counts: &mut HttpCounts) {
        match (step, self.is_served) {
            (HttpStep::Event(..), _) if self.snapshot.is_some() => {}
            (HttpStep::Event(..), true) => counts.served_events += 1,
            (HttpStep::Event(..), false) => counts.passed_on_events += 1,
            (HttpStep::Listed { .. }, true) => counts.served_lists += 1,
            (HttpStep::Bookmark(_), true) => counts.served_bookmarks += 1,
            (HttpStep::Error(_), true) => counts.served_expiries += 1,
            _ => {}
        }
    }

    /// The version that every cache had at the last rest, in the client's namespace. A cache that
    /// watches each namespace separately need not know of a later write in another.
    fn version_at_rest(&self, truth: &Truth) -> u64 {
        let Some(namespace) = &self.filter.namespace else { return truth.base() };
        let state = truth.at(truth.base());
        let own = state.values().filter(|object| object.namespace() == namespace);
        own.map(|object| object.version).max().unwrap_or_default()
    }

    fn held_version(&self) -> Result<u64, Violation> {
        self.version.map_or_else(|| Rule::Protocol.broken("no list came first"), Ok)
    }

    fn move_to(&mut self, truth: &Truth, version: u64) {
        self.version = Some(version);
        self.position = version.min(truth.version());
    }

    fn check_event(&self, truth: &Truth, change: Change, object: &Object) -> Result<(), Violation> {
        let held = self.held_version()?;
        if object.version <= held {
            return Rule::Repeated.broken(format!("the client was at {held}"));
        }
        let Some(write) = truth.between(object.version - 1, object.version).next() else {
            return Rule::Invented.broken("no write has this version");
        };
        let Some((due_change, due)) = self.event(write) else {
            return Rule::Unfiltered.broken("the watch should not see this write");
        };
        self.check_complete(truth, object.version - 1)?;
        if change != due_change {
            return Rule::WrongType.broken(format!("expected {due_change:?}"));
        }
        match object {
            _ if *object == due => Ok(()),
            _ if *object == write.object => Rule::WrongOld.broken(format!("expected {due:?}")),
            _ => Rule::Invented.broken(format!("expected {due:?}")),
        }
    }

    /// Checks that the client misses nothing up to `version`.
    fn check_complete(&self, truth: &Truth, version: u64) -> Result<(), Violation> {
        let missed = self.first_until(truth, version);
        missed.map_or(Ok(()), |event| Rule::Lost.broken(format!("missed {event:?}")))
    }

    fn first_until(&self, truth: &Truth, version: u64) -> Option<(Change, Object)> {
        truth.between(self.position, version).find_map(|write| self.event(write))
    }

    /// The apiserver's event for `write`. An object that leaves the selector is DELETED, with its
    /// old body at the new version.
    fn event(&self, write: &Write) -> Option<(Change, Object)> {
        let Event { change, object, .. } = self.filter.event(write)?;
        Some(match (change, &write.old) {
            (Change::LeftSelector, Some(old)) => {
                (Change::Deleted, Object { version: object.version, ..old.clone() })
            }
            _ => (change, object),
        })
    }
}
