//! Resource versions. Those of one resource compare as decimal numbers of any length.
//! An aggregated API may use others, which are only equal or not.

use std::{cmp::Ordering, fmt, sync::Arc};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ResourceVersion(Arc<str>);

impl ResourceVersion {
    /// A version as the apiserver gave it.
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// A version that can be waited for.
    pub fn decimal(text: &str) -> Option<Self> {
        is_decimal(text).then(|| Self::new(text))
    }

    /// Whether the server gave no version, as some aggregated APIs do.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn number(&self) -> Option<u64> {
        number(&self.0)
    }
}

impl From<u64> for ResourceVersion {
    fn from(number: u64) -> Self {
        Self::new(&number.to_string())
    }
}

/// The value of a version that is a decimal number of up to 64 bits, as etcd's are.
pub fn number(version: &str) -> Option<u64> {
    version.parse().ok().filter(|_| is_decimal(version))
}

fn is_decimal(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|b| b.is_ascii_digit())
        && (text == "0" || !text.starts_with('0'))
}

/// Orders decimal versions by value.
pub fn sort_key(version: &str) -> (usize, &str) {
    (version.len(), version)
}

impl PartialOrd for ResourceVersion {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other || is_decimal(&self.0) && is_decimal(&other.0))
            .then(|| sort_key(&self.0).cmp(&sort_key(&other.0)))
    }
}

impl fmt::Display for ResourceVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::ResourceVersion as V;

    #[test]
    fn decimals_compare_by_value_and_others_not_at_all() {
        assert!(V::new("9") < V::new("10"));
        assert!(V::new("99999999999999999999") < V::new("100000000000000000000"));
        assert_eq!(V::new("a").partial_cmp(&V::new("10")), None);
        assert_eq!(V::decimal("007"), None);
    }
}
