//! Turns the parts of an object's JSON that are read into CEL values.

use std::{borrow::Cow, collections::HashMap};

use cel::{
    ExecutionError,
    common::{
        types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString},
        value::Val,
    },
};
use informerd_syntax::json::Value;

use crate::{
    meter::{VALUE_COST, charge, exceeded},
    reads::{Need, Read, Step},
};

/// Reading deeper into an object than this counts as too much work.
const MAX_DEPTH: usize = 64;

type Decoded<'a> = Result<Box<dyn Val + 'a>, ExecutionError>;

/// What is left of a read, below the value that is being decoded.
type Rest<'r> = (&'r [Step], Need);

const EVERYTHING: Rest<'_> = (&[], Need::Value);

/// A map leaves out the members that are not read. A value that is only probed becomes null.
pub fn decode<'a>(json: &'a str, reads: &[Read], variable: &str) -> Decoded<'a> {
    let own = reads.iter().filter(|read| read.place.variable == variable);
    let rests: Vec<_> = own.map(|read| (&*read.place.steps, read.need)).collect();
    value(Value::new(json), &rests, 0)
}

fn value<'a>(json: Value<'a>, rests: &[Rest<'_>], depth: usize) -> Decoded<'a> {
    if depth > MAX_DEPTH {
        return Err(exceeded());
    }
    charge(VALUE_COST)?;
    if rests.iter().all(|(steps, need)| steps.is_empty() && *need == Need::Presence) {
        Ok(Box::new(CelNull))
    } else if json.is_object() {
        map(json, rests, depth)
    } else if json.is_array() {
        let below = below(rests, |step| !matches!(step, Step::Key(_)))?;
        let items = json.items().map(|item| value(item, &below, depth + 1));
        Ok(Box::new(CelList::from(items.collect::<Result<Vec<_>, _>>()?)))
    } else {
        scalar(json)
    }
}

fn map<'a>(json: Value<'a>, rests: &[Rest<'_>], depth: usize) -> Decoded<'a> {
    let mut members = HashMap::new();
    // If every read names its key, the members after the last of those need not be looked at.
    let names_keys = rests.iter().all(|(steps, _)| matches!(steps, [Step::Key(_), ..]));
    let mut unmet = rests.len();
    for member in json.members() {
        let name = member.key.scalar().unwrap_or_default();
        let below = below(rests, |step| match step {
            Step::Key(key) => *key == name,
            Step::Item => false,
            Step::Each => true,
        })?;
        if below.is_empty() {
            continue;
        }
        members.insert(CelMapKey::String(name.into()), value(member.value, &below, depth + 1)?);
        unmet = unmet.saturating_sub(below.len());
        if names_keys && unmet == 0 {
            break;
        }
    }
    Ok(Box::new(CelMap::from(members)))
}

/// The reads that go on below a child, which is reached by the steps that `lead_to_it`.
fn below<'r>(
    rests: &[Rest<'r>],
    lead_to_it: impl Fn(&Step) -> bool,
) -> Result<Vec<Rest<'r>>, ExecutionError> {
    charge(rests.len())?;
    if rests.contains(&EVERYTHING) {
        return Ok(vec![EVERYTHING]);
    }
    let follow = |(steps, need): &Rest<'r>| {
        let (first, rest) = steps.split_first()?;
        lead_to_it(first).then_some((rest, *need))
    };
    Ok(rests.iter().filter_map(follow).collect())
}

/// A number is an int if it is written as one and fits, as in Kubernetes.
fn scalar(json: Value<'_>) -> Decoded<'_> {
    let Some(text) = json.scalar() else { return Ok(Box::new(CelNull)) };
    if let Cow::Owned(unescaped) = &text {
        charge(unescaped.len() / 4)?;
    }
    Ok(if json.is_string() {
        Box::new(CelString::from(text))
    } else if let Ok(truth) = text.parse::<bool>() {
        Box::new(CelBool::from(truth))
    } else if let Ok(number) = text.parse::<i64>() {
        Box::new(CelInt::from(number))
    } else {
        Box::new(CelDouble::from(text.parse().unwrap_or(f64::NAN)))
    })
}
