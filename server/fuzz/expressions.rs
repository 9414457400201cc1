//! Feeds CEL expressions to their laws. The first line is an expression, and the rest is an object.
//!
//! The crate catches the panics of its interpreter. libfuzzer-sys aborts in the panic hook, which
//! runs earlier, so each of those counts as a crash.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, json) = input.split_once('\n').unwrap_or((input, "{}"));
    informerd_expression::laws::quantity(text);
    informerd_expression::laws::expression(text, json);
});
