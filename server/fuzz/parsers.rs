//! Feeds the parsers of requests and replies to their laws. `make fuzz` runs it, and so does
//! `cargo fuzz run parsers`.

#![no_main]

use informerd_syntax::laws;

// The first line is a selector, a path or a token. The rest is JSON, or a reply.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let (line, rest) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let (text, json) = (String::from_utf8_lossy(line), String::from_utf8_lossy(rest));
    laws::label_selector(&text);
    laws::field_selector(&text, &json);
    laws::path(&text, &json);
    laws::path_list(&text);
    laws::template(&text, &json);
    laws::token(&text);
    laws::json(&json);
    laws::mending(rest);
    laws::object(&json);
    laws::selector_in_object(&json);
    laws::watch(rest, line.len() + 1);
    laws::list(rest, line.len() + 1);
});
