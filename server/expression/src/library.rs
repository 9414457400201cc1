//! The functions that an expression can call: CEL's own, the extensions that Kubernetes turns on,
//! and Kubernetes' libraries for lists, quantities and regular expressions.

mod lists;
mod quantities;
mod regex;

use std::sync::{Arc, LazyLock};

use cel::{DeclarationError, Env, extensions};
pub use regex::check_pattern;

use crate::meter;

/// The longest list that `lists.range` makes. It is the one function whose work is not bounded by
/// the size of its operands, so the meter sees that work only afterwards.
const MAX_RANGE: usize = 256;

/// It is built on first use, so that it takes no memory in a process that has no expression.
pub fn environment() -> Arc<Env> {
    static ENV: LazyLock<Arc<Env>> =
        LazyLock::new(|| Arc::new(declare().expect("no two declarations conflict")));
    ENV.clone()
}

fn declare() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib();
    env.add_library(extensions::Lists::default().with_max_range_size(MAX_RANGE))?;
    for extension in [
        extensions::encoders,
        extensions::math,
        extensions::network,
        extensions::sets,
        extensions::strings,
        extensions::two_var_comprehensions,
        lists::declare,
        meter::declare,
        quantities::declare,
        regex::declare,
    ] {
        env.add_extension(extension)?;
    }
    Ok(env)
}

/// For a function whose work may grow with the product of its operands' sizes, what that product is
/// divided by to give the work.
pub fn product_divisor(function: &str) -> Option<usize> {
    match function {
        // The result may be as large as the product.
        "replace" | "join" => Some(1),
        "split" => Some(4),
        "indexOf" | "lastIndexOf" => Some(8),
        // They compare items, each of which has a size of at least this.
        "distinct" | "sets.contains" | "sets.equivalent" | "sets.intersects" => {
            Some(meter::VALUE_COST)
        }
        _ => None,
    }
}
