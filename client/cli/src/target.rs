//! Reads kubectl's ways of naming objects: `cm a b`, `deploy/web svc/web` and `po,svc`.

use crate::exit::{Negative, Usage};

/// One object of a resource, or else all that match.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// A resource, or a category of them.
    pub resource: String,
    pub name: Option<String>,
}

impl Target {
    /// A resource may have slashes of its own: `v1/pods` and `apps/v1/deployments`.
    fn parse(word: &str) -> Self {
        let slashes = word.matches('/').count();
        let is_core = word.to_lowercase().starts_with("v1/");
        let has_name = if is_core { slashes == 2 } else { slashes == 1 || slashes == 3 };
        match word.rsplit_once('/').filter(|_| has_name) {
            Some((resource, name)) => Self { resource: resource.into(), name: Some(name.into()) },
            None => Self { resource: word.into(), name: None },
        }
    }

    /// The error for an object that does not exist. `place` names the namespace.
    pub fn absent(&self, place: &str) -> Negative {
        let name = self.name.as_deref().unwrap_or_default();
        Negative(format!("{} {name:?} not found{place}", self.resource))
    }
}

/// What a command's first argument and the `rest` name, in their order.
pub fn parse(first: &str, rest: &[String]) -> Result<Vec<Target>, Usage> {
    let mut targets: Vec<Target> = Vec::new();
    for target in first.split(',').map(Target::parse) {
        if !targets.contains(&target) {
            targets.push(target);
        }
    }
    if targets.iter().any(|target| target.name.is_some()) {
        let is_alone = targets.len() == 1;
        targets.extend(rest.iter().map(|word| Target::parse(word)));
        if !is_alone || targets.iter().any(|target| target.name.is_none()) {
            return Err(Usage("if one argument is KIND/NAME, each must be one KIND/NAME".into()));
        }
    } else if !rest.is_empty() {
        let named = |Target { resource, .. }| {
            rest.iter()
                .map(move |name| Target { resource: resource.clone(), name: Some(name.clone()) })
        };
        targets = targets.into_iter().flat_map(named).collect();
    }
    Ok(targets)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(line: &str) -> Result<String, Usage> {
        let words: Vec<_> = line.split(' ').map(String::from).collect();
        let targets = parse(&words[0], &words[1..])?.into_iter();
        Ok(targets.map(|it| format!("({} {})", it.resource, it.name.unwrap_or_default())).collect())
    }

    #[test]
    fn a_slash_starts_a_name_only_after_a_whole_resource() {
        for (line, expected) in [
            ("v1/pods", "(v1/pods )"),
            ("apps/v1/deployments web", "(apps/v1/deployments web)"),
            ("v1/pods/a apps/v1/deploy/b svc/c", "(v1/pods a)(apps/v1/deploy b)(svc c)"),
            ("po,v1/svc,po", "(po )(v1/svc )"),
            ("po,svc a b", "(po a)(po b)(svc a)(svc b)"),
        ] {
            assert_eq!(spelled(line).unwrap(), expected);
        }
        assert!(spelled("po/a b").is_err() && spelled("po/a,svc/b").is_err());
    }
}
