//! The things of which each caller has a share, and their defaults.

use crate::config::{Limits, Shares};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Share {
    Streams,
    /// Large snapshots that are being read or sent.
    Snapshots,
    Queues,
    /// The keys in all of its queues.
    Keys,
    /// Of one cache, the indexes that it was the first to ask for.
    Indexes,
    /// The caches on demand that it started.
    Caches,
    /// Thousandths of a core.
    Cpu,
    /// The bytes of its caches on demand, its indexes and its keys.
    Memory,
    /// Of one cache, the indexes that its selectors caused. Past this share it only scans.
    AutomaticIndexes,
    /// Calls of `Status`, which are outside `Streams`.
    StatusCalls,
}

impl Share {
    pub const UNLIMITED: usize = usize::MAX;

    pub const ALL: [Self; 10] = [
        Self::Streams,
        Self::Snapshots,
        Self::Queues,
        Self::Keys,
        Self::Indexes,
        Self::Caches,
        Self::Cpu,
        Self::Memory,
        Self::AutomaticIndexes,
        Self::StatusCalls,
    ];

    /// Its key in the config file and its label in metrics, if it has one.
    pub fn key(self) -> Option<&'static str> {
        match self {
            Self::Streams => Some("maxStreams"),
            Self::Snapshots => Some("maxSnapshots"),
            Self::Queues => Some("maxQueues"),
            Self::Keys => Some("maxKeys"),
            Self::Indexes => Some("maxIndexes"),
            Self::Caches => Some("maxCaches"),
            Self::Cpu => Some("cpu"),
            Self::Memory => Some("memory"),
            Self::AutomaticIndexes | Self::StatusCalls => None,
        }
    }

    /// What follows the number in a refusal.
    pub(super) fn unit(self) -> &'static str {
        match self {
            Self::Streams => " open calls",
            Self::Snapshots => " large snapshots at once",
            Self::Queues => " queues",
            Self::Keys => " keys in its queues",
            Self::Indexes | Self::AutomaticIndexes => " indexes of one cache",
            Self::Caches => " caches on demand",
            Self::Cpu => "m of a core",
            Self::Memory => " bytes in caches on demand, indexes and keys",
            Self::StatusCalls => " calls of Status at once",
        }
    }

    pub(super) fn set_in(self, shares: &Shares) -> Option<usize> {
        match self {
            Self::Streams => shares.max_streams,
            Self::Snapshots => shares.max_snapshots,
            Self::Queues => shares.max_queues,
            Self::Keys => shares.max_keys,
            Self::Indexes => shares.max_indexes,
            Self::Caches => shares.max_caches,
            Self::Cpu => shares.cpu,
            Self::Memory => shares.memory,
            Self::AutomaticIndexes | Self::StatusCalls => None,
        }
    }

    /// Where the process has a limit, a caller gets half of it.
    pub(super) fn default_for(self, is_anonymous: bool, limits: &Limits) -> usize {
        match self {
            Self::Streams if is_anonymous => limits.max_streams.div_ceil(8),
            Self::Streams => limits.max_streams.div_ceil(2),
            Self::Snapshots => 32,
            Self::Queues => limits.max_queues.div_ceil(2),
            Self::Keys => 500_000,
            Self::Indexes => limits.max_indexes.div_ceil(2),
            Self::Caches => limits.max_caches.div_ceil(2),
            Self::Cpu => 500,
            // The buffers of its streams and connections are not counted, and need room too.
            Self::Memory => limits.memory.map_or(Self::UNLIMITED, |memory| memory.div_ceil(4)),
            Self::AutomaticIndexes => 4,
            Self::StatusCalls => 16,
        }
    }
}
