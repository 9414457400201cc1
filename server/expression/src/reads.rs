//! The parts of an object that an expression reads.

use informerd_syntax::path::Path;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    /// Any item of a list.
    Item,
    /// Any item of a list, or any member of a map.
    Each,
}

/// Where a value is, within one of the variables.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub variable: &'static str,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The value, with all that is in it.
    Value,
    /// Only whether there is one.
    Presence,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    pub place: Place,
    pub need: Need,
}

impl Place {
    pub fn then(&self, step: Step) -> Self {
        let mut place = self.clone();
        place.steps.push(step);
        place
    }
}

impl Read {
    /// A path that selects all that is read. It is the whole object if the place is too long for one.
    pub fn path(&self) -> Path {
        let steps = &self.place.steps;
        let spell = |(at, step): (usize, &Step)| match step {
            Step::Key(key) => format!("['{}']", key.replace('\\', "\\\\").replace('\'', "\\'")),
            // `'a' in x` reads the items if x is a list. A wildcard would claim a map's members too.
            Step::Item if at + 1 == steps.len() => "[0]".into(),
            Step::Item | Step::Each => "[*]".into(),
        };
        let text: String = steps.iter().enumerate().map(spell).collect();
        Path::parse(&text).or_else(|_| Path::parse("[*]")).expect("a wildcard is a valid path")
    }
}
