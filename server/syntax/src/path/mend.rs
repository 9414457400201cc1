//! Guesses what a path that selects nothing was meant to be.

use super::{
    Path,
    step::{Step, select},
};
use crate::json::Value;

impl Path {
    /// A path that differs in the first step which finds nothing in `json`. The step gains a `[*]`
    /// before it, or its key is replaced by one that the object has and that `is_near` it.
    pub fn mended(&self, json: &str, is_near: impl Fn(&str, &str) -> bool) -> Option<Self> {
        let mut parents = vec![Value::new(json)];
        for (at, step) in self.0.iter().enumerate() {
            let mut children = Vec::new();
            parents.iter().for_each(|parent| select(&self.0[at..=at], *parent, &mut children));
            if !children.is_empty() {
                parents = children;
                continue;
            }
            let Step::Key(key) = step else { return None };
            let looked_in_lists = self.0[..at].ends_with(&[Step::Descend]);
            let mend = if !looked_in_lists && parents.iter().any(|parent| parent.is_array()) {
                vec![Step::Each, step.clone()]
            } else {
                let members = parents.iter().flat_map(|parent| parent.members());
                let mut keys = members.filter_map(|member| member.key.scalar());
                vec![Step::Key(keys.find(|other| is_near(key, other))?.into_owned())]
            };
            return Some(Self([&self.0[..at], &mend, &self.0[at + 1..]].concat().into()));
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{POD, path};

    #[test]
    fn a_wrong_key_or_a_missing_wildcard_is_mended() {
        for (given, mended) in [
            (".spec.CS[*].name", Some(".spec.cs[*].name")),
            (".spec.cs[*].Image", Some(".spec.cs[*].image")),
            (".spec.cs.name", Some(".spec.cs[*].name")),
            ("..Image", Some("..image")),
            (".spec.cs[1:].Name", Some(".spec.cs[1:].name")),
            ("['spec','status'].cs.name", Some("['spec','status'].cs[*].name")),
            (".spec.other", None),
            (".spec.cs[7].name", None),
            (".spec.n", None),
        ] {
            assert_eq!(path(given).mended(POD, str::eq_ignore_ascii_case), mended.map(path));
        }
    }
}
