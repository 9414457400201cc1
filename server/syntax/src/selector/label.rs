//! Label selectors: what they match, and when one is at least as narrow as another.

mod object;
mod parse;

use std::fmt;

use super::{Error, check_length, write_list};

/// Requirements on labels, all of which must hold. The default selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelSelector {
    /// Sorted, with no repeat.
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Requirement {
    key: String,
    test: Test,
}

/// A set of values is sorted, has no repeat and is never empty. `=` and `!=` are sets of one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl LabelSelector {
    pub fn parse(text: &str) -> Result<Self, Error> {
        check_length(text)?;
        parse::requirements(text).map(Self::of)
    }

    fn of(mut requirements: Vec<Requirement>) -> Self {
        requirements.sort_unstable();
        requirements.dedup();
        Self { requirements }
    }

    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }

    /// How many labels [`Self::matches`] may look up.
    pub fn terms(&self) -> usize {
        self.requirements.len()
    }

    /// Whether it selects the object whose labels `get` looks up.
    pub fn matches<'a>(&self, get: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements.iter().all(|r| r.test.passes(get(&r.key)))
    }

    /// True only if `other` selects everything that this selects. False proves nothing.
    pub fn implies(&self, other: &Self) -> bool {
        other.requirements.iter().all(|wanted| {
            let start = self.requirements.partition_point(|r| r.key < wanted.key);
            let end = self.requirements.partition_point(|r| r.key <= wanted.key);
            wanted.test.follows_from(&self.requirements[start..end])
        })
    }

    /// The `=` and `in` requirements: a selected object has one of the values under each key.
    pub fn equalities(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.requirements.iter().filter_map(|r| match &r.test {
            Test::In(values) => Some((r.key.as_str(), values.as_slice())),
            _ => None,
        })
    }
}

impl Test {
    fn passes(&self, label: Option<&str>) -> bool {
        let among = |values: &[String]| {
            label.is_some_and(|label| values.binary_search_by(|v| v.as_str().cmp(label)).is_ok())
        };
        let number = || label.and_then(|label| label.parse::<i64>().ok());
        match self {
            Self::In(values) => among(values),
            Self::NotIn(values) => !among(values),
            Self::Exists => label.is_some(),
            Self::Absent => label.is_none(),
            Self::Above(bound) => number().is_some_and(|n| n > *bound),
            Self::Below(bound) => number().is_some_and(|n| n < *bound),
        }
    }

    /// Whether every label that meets `known`, all on this test's key, passes it too.
    fn follows_from(&self, known: &[Requirement]) -> bool {
        let possible = |label: Option<&str>| known.iter().all(|r| r.test.passes(label));
        let holds_for = |label: Option<&str>| self.passes(label) || !possible(label);
        match self {
            Self::Exists => holds_for(None),
            Self::NotIn(values) => values.iter().all(|value| holds_for(Some(value))),
            _ => known.iter().any(|r| match (&r.test, self) {
                (Self::In(values), _) => values.iter().all(|value| holds_for(Some(value))),
                (Self::Absent, _) => holds_for(None),
                (Self::Above(known), Self::Above(wanted)) => known >= wanted,
                (Self::Below(known), Self::Below(wanted)) => known <= wanted,
                _ => false,
            }),
        }
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_list(f, &self.requirements)
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.test {
            Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
            Test::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", values[0]),
            Test::In(values) => write!(f, "{key} in ({})", values.join(",")),
            Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
            Test::Exists => write!(f, "{key}"),
            Test::Absent => write!(f, "!{key}"),
            Test::Above(bound) => write!(f, "{key}>{bound}"),
            Test::Below(bound) => write!(f, "{key}<{bound}"),
        }
    }
}
