//! What holds for any expression and any object. A broken law panics.
//!
//! The tests and the fuzz target in `server/fuzz` both call these.

use crate::{
    Expression, Failure, Limit, Quantity, VARIABLES,
    compile::compile,
    reads::{Need, Place, Read},
};

pub fn quantity(text: &str) {
    let Some(quantity) = Quantity::parse(text) else { return };
    assert_eq!(Quantity::parse(&quantity.to_string()), Some(quantity));
}

/// An evaluation repeats itself, and decoding only what it reads does not change its result.
pub fn expression(text: &str, json: &str) {
    let Ok(expression) = Expression::parse(text) else { return };
    let values = expression.values(json, Limit::Quick);
    assert_eq!(expression.values(json, Limit::Quick), values);
    // As in the store, the object is now valid JSON that has no key twice.
    let Ok(tree) = serde_json::from_str::<serde_json::Value>(json) else { return };
    let json = &tree.to_string();
    let values = expression.values(json, Limit::Quick);
    let mut compiled = compile(text, &VARIABLES[..1]).expect("it has compiled before");
    let place = Place { variable: VARIABLES[0], steps: Vec::new() };
    compiled.reads = vec![Read { place, need: Need::Value }];
    let of_whole = Expression(compiled.into()).values(json, Limit::Quick);
    if ![&values, &of_whole].contains(&&Err(Failure::TooCostly)) {
        assert_eq!(values, of_whole);
    }
}
