//! Counts the answers that informerd may always replace with a weaker one.
//!
//! A sidecar that passed every request on, answered every token with RESET and failed every
//! consistent read would break no rule. A run proves something only if it did better.

use std::fmt;

use super::Mode;
use crate::history::{HttpCounts, MoveCounts};

#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub http: HttpCounts,
    pub moves: MoveCounts,
    pub consistent_reads: usize,
    /// Calls of the roamers that were refused with OVER_SHARE.
    pub over_share: usize,
}

impl Coverage {
    /// The first kind of answer that has not been checked yet.
    pub(super) fn missing(&self, mode: Mode) -> Option<&'static str> {
        let counts = [
            (self.http.served_events, "HTTP event from a cache"),
            (self.http.served_lists, "HTTP list from a cache"),
            (self.http.served_bookmarks, "bookmark from a cache"),
            (self.moves.exact, "exact resume on another replica"),
            (self.moves.from_lists, "resume from a List's token"),
            (self.consistent_reads, "consistent read"),
        ];
        let shared = (mode == Mode::Shared).then_some((self.over_share, "refusal past a share"));
        counts.into_iter().chain(shared).find(|(count, _)| *count == 0).map(|(_, what)| what)
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let HttpCounts { served_lists, served_events, served_bookmarks, .. } = self.http;
        let HttpCounts { served_expiries, passed_on_events, .. } = self.http;
        writeln!(
            f,
            "HTTP watchers: {served_events} events, {served_lists} lists, {served_bookmarks} \
             bookmarks and {served_expiries} 410s from a cache; {passed_on_events} events passed on"
        )?;
        let MoveCounts { exact, reset, from_lists } = self.moves;
        writeln!(
            f,
            "roamers: {exact} exact resumes and {reset} resets on another replica; {from_lists} \
             resumes from a List; {} refusals past their share",
            self.over_share
        )?;
        write!(f, "{} consistent reads", self.consistent_reads)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_that_were_passed_on_and_moves_that_were_reset_prove_nothing() {
        let mut coverage = Coverage { consistent_reads: 1, ..Coverage::default() };
        coverage.http = HttpCounts {
            served_lists: 1,
            served_bookmarks: 1,
            passed_on_events: 9,
            ..coverage.http
        };
        coverage.moves = MoveCounts { exact: 0, reset: 9, from_lists: 1 };
        assert_eq!(coverage.missing(Mode::Sidecar), Some("HTTP event from a cache"));
        coverage.http.served_events = 1;
        assert_eq!(coverage.missing(Mode::Sidecar), Some("exact resume on another replica"));
        coverage.moves.exact = 1;
        assert_eq!(coverage.missing(Mode::Sidecar), None);
        assert_eq!(coverage.missing(Mode::Shared), Some("refusal past a share"));
    }
}
