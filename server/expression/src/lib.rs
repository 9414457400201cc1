//! CEL expressions on Kubernetes objects, which are JSON text.
//!
//! The `cel` crate parses and interprets. This crate adds what a shared server needs: it finds the
//! fields that an expression reads and decodes only those, it caps the work of one evaluation, and
//! its errors quote nothing of an object.
//!
//! An evaluation depends on its input alone, even where it reaches the cap. Indexes and live counts
//! rely on that, since they evaluate an old version again to learn what to remove.
//!
//! This crate is a part of the server and not an API: any release may change it.

mod compile;
mod decode;
mod error;
#[cfg(any(test, feature = "laws"))]
pub mod laws;
mod library;
mod meter;
mod quantity;
mod reads;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    hash::{Hash, Hasher},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use cel::{
    Context,
    common::{
        types::{
            CelBool, CelDouble, CelDuration, CelInt, CelList, CelNull, CelOptional, CelString,
            CelTimestamp, CelUInt,
        },
        value::Val,
    },
};
use compile::Compiled;
pub use error::{Error, Failure};
use informerd_syntax::path::Path;
pub use meter::Limit;
pub use quantity::Quantity;

/// The variables, in the order in which their texts are given.
const VARIABLES: [&str; 2] = ["object", "oldObject"];
/// The interpreter recurses. This is the stack that one level may take in a build that is not optimized.
const STACK_BYTES_PER_LEVEL: usize = 48 << 10;

/// A compiled expression. Two are equal if their texts are.
#[derive(Clone)]
pub struct Expression(Arc<Compiled>);

impl Expression {
    /// Compiles an expression on `object`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        compile::compile(text, &VARIABLES[..1]).map(|compiled| Self(compiled.into()))
    }

    /// Compiles an expression on `object` and `oldObject`.
    pub fn parse_with_old(text: &str) -> Result<Self, Error> {
        compile::compile(text, &VARIABLES).map(|compiled| Self(compiled.into()))
    }

    /// The paths whose whole values the expression may use.
    pub fn paths_used(&self) -> &[Path] {
        &self.0.paths_used
    }

    /// The paths of which it asks only whether they exist, as `has` and `size` do.
    pub fn paths_probed(&self) -> &[Path] {
        &self.0.paths_probed
    }

    /// Evaluates a condition. `objects` has the JSON of `object`, and then of any `oldObject`.
    pub fn holds(&self, objects: &[&str], limit: Limit) -> Result<bool, Failure> {
        self.evaluate(objects, limit, |value| {
            let truth = value.downcast_ref::<CelBool>().map(|truth| *truth.inner());
            truth.ok_or_else(|| Failure::wrong_type(value, "a bool"))
        })
    }

    /// Evaluates to values, as text. A list gives its items. Null and an empty optional give none.
    pub fn values(&self, object: &str, limit: Limit) -> Result<Vec<String>, Failure> {
        self.evaluate(&[object], limit, |value| {
            let Some(value) = present(value) else { return Ok(Vec::new()) };
            match value.downcast_ref::<CelList>() {
                Some(list) => {
                    list.inner().iter().filter_map(|item| present(&**item)).map(text).collect()
                }
                None => Ok(vec![text(value)?]),
            }
        })
    }

    fn evaluate<T>(
        &self,
        objects: &[&str],
        limit: Limit,
        convert: impl FnOnce(&dyn Val) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let Compiled { source, tree, depth, reads, .. } = &*self.0;
        let run = || {
            meter::start(limit);
            let explain = |error| Failure::of(error, source);
            let mut context = Context::with_env(library::environment());
            for (variable, json) in VARIABLES.into_iter().zip(objects) {
                let value = decode::decode(json, reads, variable).map_err(explain)?;
                context.add_variable_as_val(variable, value);
            }
            convert(&*cel::Value::resolve_val(tree, &context).map_err(explain)?)
        };
        let stack = (depth + 4) * STACK_BYTES_PER_LEVEL;
        catch_unwind(AssertUnwindSafe(|| stacker::maybe_grow(stack, 2 * stack, run)))
            .unwrap_or_else(|_| Err(Failure::because("the interpreter failed")))
    }
}

fn present<'a, 'v>(value: &'a (dyn Val + 'v)) -> Option<&'a (dyn Val + 'v)> {
    let value = value.downcast_ref::<CelOptional>().map_or(Some(value), CelOptional::option)?;
    value.downcast_ref::<CelNull>().is_none().then_some(value)
}

/// A time is written as in RFC 3339, a duration as its seconds, and a quantity without a suffix.
fn text(value: &dyn Val) -> Result<String, Failure> {
    let seconds = |duration: &CelDuration| duration.inner().as_seconds_f64().to_string();
    let time = |time: &CelTimestamp| time.inner().to_utc().to_rfc3339().replace("+00:00", "Z");
    (value.downcast_ref().map(|text: &CelString| text.inner().to_owned()))
        .or_else(|| value.downcast_ref().map(|truth: &CelBool| truth.inner().to_string()))
        .or_else(|| value.downcast_ref().map(|number: &CelInt| number.inner().to_string()))
        .or_else(|| value.downcast_ref().map(|number: &CelUInt| number.inner().to_string()))
        .or_else(|| value.downcast_ref().map(|number: &CelDouble| number.inner().to_string()))
        .or_else(|| value.downcast_ref().map(Quantity::to_string))
        .or_else(|| value.downcast_ref().map(seconds))
        .or_else(|| value.downcast_ref().map(time))
        .ok_or_else(|| {
            Failure::wrong_type(value, "a string, a number, a bool, a time or a list of those")
        })
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.source)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.source.fmt(f)
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.0.source == other.0.source
    }
}

impl Eq for Expression {}

impl Hash for Expression {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.source.hash(state);
    }
}
