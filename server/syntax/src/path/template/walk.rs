//! Follows steps as kubectl does. It takes one step for all values before the next, so a union
//! gives all that its first member finds before the second's, and may give a value twice.

use std::mem;

use super::Error;
use crate::{
    json::Value,
    path::step::{MAX_DESCENT, Slice, Step, children, descend, from_start},
};

/// One evaluation of a template.
pub struct Walk {
    /// How many values the steps have led to. Unions can double them at each step.
    work: usize,
    limit: usize,
}

impl Walk {
    pub fn new(json: &str) -> Self {
        Self { work: 0, limit: 100_000 + 16 * json.len() }
    }

    pub fn follow<'a>(&mut self, steps: &[Step], from: Value<'a>) -> Result<Vec<Value<'a>>, Error> {
        let mut values = vec![from];
        for step in steps {
            let parents = mem::take(&mut values);
            for member in step.members() {
                for parent in &parents {
                    let found = self.step(member, *parent)?;
                    self.work += found.len();
                    if self.work > self.limit {
                        return Err(Error::TooMuchWork);
                    }
                    values.extend(found);
                }
            }
        }
        Ok(values)
    }

    fn step<'a>(&mut self, step: &Step, value: Value<'a>) -> Result<Vec<Value<'a>>, Error> {
        let mut found = Vec::new();
        match step {
            Step::Key(keys) => found.extend(get(value, keys)),
            Step::Each => found.extend(children(value)),
            Step::Descend => descend(value, MAX_DESCENT, &mut |below| {
                found.extend(has_parts(below).then_some(below));
            }),
            _ if value.is_null() => {}
            _ if !value.is_array() => return Err(Error::NotAList),
            Step::Index(index) => {
                let len = value.items().count();
                let index = from_start(*index, len);
                let item = usize::try_from(index).ok().and_then(|at| value.items().nth(at));
                found.push(item.ok_or(Error::OutOfBounds { index, len })?);
            }
            Step::Slice(slice) => return items_in(*slice, value),
            Step::Where(test) => {
                found.extend(value.items().filter(|item| test.holds(self.reader(*item))));
            }
            Step::Compare(test) => {
                found.extend(value.items().filter(|item| test.holds(self.reader(*item))));
            }
            // `follow` passes a union's members one by one.
            Step::Union(_) => {}
        }
        Ok(found)
    }

    /// An item on which a filter's path fails does not pass the filter.
    fn reader<'a>(&mut self, item: Value<'a>) -> impl FnMut(&[Step]) -> Vec<Value<'a>> {
        move |steps| self.follow(steps, item).unwrap_or_default()
    }
}

/// kubectl's `..` gives only such values, and takes a string for a list of bytes.
fn has_parts(value: Value<'_>) -> bool {
    children(value).next().is_some() || value.is_string() && value.text() != r#""""#
}

/// Follows `keys`, which are divided by dots that have no backslash.
fn get<'a>(mut value: Value<'a>, keys: &str) -> Option<Value<'a>> {
    let mut key = String::new();
    let mut chars = keys.chars();
    while let Some(character) = chars.next() {
        match character {
            '\\' => key.extend(chars.next()),
            '.' => value = value.get(&mem::take(&mut key))?,
            other => key.push(other),
        }
    }
    value.get(&key)
}

fn items_in(slice: Slice, list: Value<'_>) -> Result<Vec<Value<'_>>, Error> {
    let len = list.items().count();
    let (start, end) = slice.bounds(len);
    if start == end {
        return Ok(Vec::new());
    }
    if !(0..len as isize).contains(&start) {
        return Err(Error::OutOfBounds { index: start, len });
    }
    if !(0..=len as isize).contains(&end) {
        return Err(Error::OutOfBounds { index: end.saturating_sub(1), len });
    }
    if start > end {
        return Err(Error::Backwards { start, end });
    }
    Ok(list.items().take(end as usize).skip(start as usize).step_by(slice.stride).collect())
}
