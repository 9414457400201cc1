//! `matches`, `find` and `findAll`.
//!
//! The interpreter's own `matches` compiles its pattern for every call, to a size of up to 10 MB, and
//! cannot be metered. A search takes time in proportion to the text's length times the program's.

use std::{cell::RefCell, rc::Rc};

use cel::{
    DeclarationError, Env, ExecutionError, add_member_overload, add_overload,
    common::{
        types::{CelBool, CelInt, CelList, CelString},
        value::Val,
    },
};
use regex_lite::{Regex, RegexBuilder};

use crate::meter::charge;

/// The sizes that a compiled pattern is tried in. The first that fits stands for its size.
const PROGRAM_BYTES: [usize; 4] = [1 << 10, 4 << 10, 16 << 10, 64 << 10];
/// About the size of one state of a program.
const STATE_BYTES: usize = 32;
/// A search takes memory for each state times each capturing group, which the program's size omits.
const MAX_GROUPS: usize = 32;
const MAX_REMEMBERED: usize = 8;

type Outcome<T> = Result<T, ExecutionError>;

struct Pattern {
    regex: Regex,
    program_bytes: usize,
}

thread_local! {
    /// The patterns that were compiled last, newest first.
    static REMEMBERED: RefCell<Vec<Rc<Pattern>>> = const { RefCell::new(Vec::new()) };
}

pub fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    add_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>)?;
    add_member_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>)?;
    add_member_overload!(env, fn find: (CelString, CelString) -> Result<CelString>)?;
    add_member_overload!(env, fn find_all: (CelString, CelString) -> Result<CelList>)?;
    add_member_overload!(env, fn find_some: (CelString, CelString, CelInt) -> Result<CelList>,
        name = "findAll")
}

pub fn check_pattern(text: &str) -> Result<(), String> {
    Pattern::compile(text).map(drop).map_err(|error| format!("in the regular expression: {error}"))
}

impl Pattern {
    fn compile(text: &str) -> Result<Self, String> {
        let within = |program_bytes| {
            let regex = RegexBuilder::new(text).size_limit(program_bytes).build()?;
            Ok(Self { regex, program_bytes })
        };
        let [smallest, larger @ ..] = PROGRAM_BYTES;
        let fitted = larger
            .into_iter()
            .fold(within(smallest), |tried, bytes| tried.or_else(|_| within(bytes)));
        let pattern = fitted.map_err(|error: regex_lite::Error| error.to_string())?;
        // The whole match counts as a group.
        if pattern.regex.captures_len() > MAX_GROUPS + 1 {
            return Err(format!("at most {MAX_GROUPS} groups may capture: write `(?:` for `(`"));
        }
        Ok(pattern)
    }

    /// It charges for the compilation even if the pattern is remembered, so that the cost of an
    /// evaluation does not depend on earlier ones.
    fn get(function: &str, text: &str) -> Outcome<Rc<Self>> {
        charge(text.len() * STATE_BYTES)?;
        let pattern = REMEMBERED.with_borrow_mut(|remembered| {
            if let Some(known) = remembered.iter().find(|known| known.regex.as_str() == text) {
                return Some(known.clone());
            }
            remembered.insert(0, Rc::new(Self::compile(text).ok()?));
            remembered.truncate(MAX_REMEMBERED);
            Some(remembered[0].clone())
        });
        let [.., largest] = PROGRAM_BYTES;
        charge(pattern.as_ref().map_or(largest, |pattern| pattern.program_bytes))?;
        pattern.ok_or_else(|| ExecutionError::function_error(function, "the pattern is not valid"))
    }

    fn charge_search(&self, text_bytes: usize) -> Outcome<()> {
        charge(text_bytes.saturating_mul(self.program_bytes / STATE_BYTES))
    }
}

fn matches(text: &CelString<'_>, pattern: &CelString<'_>) -> Outcome<CelBool> {
    let pattern = Pattern::get("matches", pattern)?;
    pattern.charge_search(text.len())?;
    Ok(pattern.regex.is_match(text).into())
}

fn find(text: &CelString<'_>, pattern: &CelString<'_>) -> Outcome<CelString<'static>> {
    let pattern = Pattern::get("find", pattern)?;
    pattern.charge_search(text.len())?;
    Ok(pattern.regex.find(text).map_or("", |found| found.as_str()).to_owned().into())
}

fn find_all(text: &CelString<'_>, pattern: &CelString<'_>) -> Outcome<CelList<'static>> {
    find_some(text, pattern, &CelInt::from(-1))
}

/// A negative `most` means all. The search for each match may read the text to its end.
fn find_some(
    text: &CelString<'_>,
    pattern: &CelString<'_>,
    most: &CelInt,
) -> Outcome<CelList<'static>> {
    let pattern = Pattern::get("findAll", pattern)?;
    pattern.charge_search(text.len())?;
    let mut all: Vec<Box<dyn Val>> = Vec::new();
    for found in
        pattern.regex.find_iter(text).take((*most.inner()).try_into().unwrap_or(usize::MAX))
    {
        pattern.charge_search(text.len() - found.end())?;
        all.push(Box::new(CelString::from(found.as_str().to_owned())));
    }
    Ok(all.into())
}
