//! The grammar of paths.

mod filter;
mod input;

pub(super) use self::input::{Input, Parsed};
use super::step::{Slice, Step};

const MAX_BYTES: usize = 1024;
const MAX_STEPS: usize = 64;
const MAX_PATHS: usize = 64;
/// These steps are tried at every level that a `..` reaches.
const MAX_STEPS_AFTER_DESCENT: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a path may have at most {MAX_BYTES} bytes and {MAX_STEPS} steps")]
    TooLong,
    #[error("a list may have at most {MAX_PATHS} paths")]
    TooMany,
    #[error("a path may have one `..`, and at most {MAX_STEPS_AFTER_DESCENT} steps after it")]
    Unbounded,
    #[error("path {path:?}: expected {expected} at character {at}")]
    Syntax { path: String, at: usize, expected: &'static str },
}

pub(super) fn steps(text: &str) -> Result<Vec<Step>, Error> {
    if text.len() > MAX_BYTES {
        return Err(Error::TooLong);
    }
    let mut input = Input { rest: text, in_template: false };
    let steps = input.bounded_path(text)?;
    if input.rest.is_empty() { Ok(steps) } else { Err(input.error(text, "`.`, `[` or the end")) }
}

pub(super) fn list(text: &str) -> Result<Vec<Vec<Step>>, Error> {
    if text.len() > MAX_PATHS * MAX_BYTES {
        return Err(Error::TooLong);
    }
    let mut input = Input { rest: text, in_template: false };
    let mut paths = vec![input.bounded_path(text)?];
    while input.eat(",") {
        if paths.len() == MAX_PATHS {
            return Err(Error::TooMany);
        }
        paths.push(input.bounded_path(text)?);
    }
    if input.rest.is_empty() {
        Ok(paths)
    } else {
        Err(input.error(text, "`.`, `[`, `,` or the end"))
    }
}

fn check_limits(steps: &[Step]) -> Result<(), Error> {
    let count = |steps: &[Step]| steps.iter().map(|step| step.members().len()).sum::<usize>();
    let tested = steps.iter().flat_map(Step::tested);
    if count(steps) > MAX_STEPS || tested.map(count).any(|count| count > MAX_STEPS) {
        return Err(Error::TooLong);
    }
    let all = steps.iter().flat_map(|step| [step].into_iter().chain(step.tested().flatten()));
    let after: Vec<_> = all.skip_while(|step| **step != Step::Descend).skip(1).collect();
    if after.len() > MAX_STEPS_AFTER_DESCENT || after.contains(&&Step::Descend) {
        return Err(Error::Unbounded);
    }
    Ok(())
}

/// Where some steps stand. A filter can't hold another, so the parser does not recurse.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Path,
    Filter,
}

impl Input<'_> {
    /// Reads a path that is within the limits. `whole` is all of the text, for an error to quote.
    fn bounded_path(&mut self, whole: &str) -> Result<Vec<Step>, Error> {
        let before = self.rest.len();
        let parsed = self.path();
        if before - self.rest.len() > MAX_BYTES {
            return Err(Error::TooLong);
        }
        let steps = parsed.map_err(|expected| self.error(whole, expected))?;
        check_limits(&steps)?;
        Ok(steps)
    }

    fn error(&self, whole: &str, expected: &'static str) -> Error {
        Error::Syntax { path: whole.to_owned(), at: self.position(whole), expected }
    }

    fn path(&mut self) -> Parsed<Vec<Step>> {
        self.spaces();
        let braced = self.eat("{");
        self.spaces();
        if ["$.", "$[", "@.", "@["].iter().any(|root| self.rest.starts_with(root)) {
            self.rest = &self.rest[1..];
        }
        let mut steps = Vec::new();
        if !self.rest.starts_with(['.', '[']) {
            steps.push(self.dotted()?);
        }
        steps.extend(self.steps(Place::Path)?);
        if braced {
            self.expect("}", "`}`")?;
        }
        self.spaces();
        Ok(steps)
    }

    /// Reads steps for as long as a dot or a bracket is next.
    pub(super) fn steps(&mut self, place: Place) -> Parsed<Vec<Step>> {
        let mut steps = Vec::new();
        loop {
            let descends = self.eat("..");
            if descends {
                steps.push(Step::Descend);
            }
            if self.eat(".[") || self.eat("[") {
                steps.push(self.bracket(place)?);
            } else if self.eat(".") || descends && !self.is_at_end_of_action() {
                steps.push(self.dotted()?);
            } else {
                return Ok(steps);
            }
        }
    }

    /// A template may end a path with `..`, which a path of its own may not.
    fn is_at_end_of_action(&self) -> bool {
        self.in_template && self.rest.trim_start().starts_with('}')
    }

    fn dotted(&mut self) -> Parsed<Step> {
        if self.eat("*") { Ok(Step::Each) } else { self.name().map(Step::Key) }
    }

    fn bracket(&mut self, place: Place) -> Parsed<Step> {
        self.spaces();
        if self.eat("?(") {
            if place == Place::Filter {
                return Err("no filter inside a filter");
            }
            let filter = self.filter()?;
            self.expect("]", "`]`")?;
            return Ok(filter);
        }
        let mut members = vec![self.member()?];
        while self.eat(",") {
            members.push(self.member()?);
        }
        self.expect("]", "`,` or `]`")?;
        Ok(if members.len() == 1 { members.remove(0) } else { Step::Union(members) })
    }

    /// One of the choices between a pair of brackets.
    fn member(&mut self) -> Parsed<Step> {
        self.spaces();
        let member = if self.eat("*") {
            Step::Each
        } else if let Some(key) = self.quoted()? {
            Step::Key(key)
        } else {
            self.index_or_slice()?
        };
        self.spaces();
        Ok(member)
    }

    fn index_or_slice(&mut self) -> Parsed<Step> {
        let start = self.integer()?;
        if !self.eat(":") {
            return start.map(Step::Index).ok_or("`*`, a number, a slice, a quoted key or `?(`");
        }
        let end = self.integer()?;
        let stride = if self.eat(":") { self.integer()? } else { None };
        let stride = usize::try_from(stride.unwrap_or(1)).ok().filter(|stride| *stride > 0);
        let stride = stride.ok_or("a slice's step to be above 0")?;
        Ok(Step::Slice(Slice { start: start.unwrap_or(0), end, stride }))
    }

    fn integer(&mut self) -> Parsed<Option<isize>> {
        let digits = self.take(|c| c.is_ascii_digit() || c == '-');
        if digits.is_empty() { Ok(None) } else { digits.parse().map(Some).map_err(|_| "a number") }
    }
}
