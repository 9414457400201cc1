//! Feeds the YAML and JSON of manifest files to their laws.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| informerd_syntax::laws::manifest(input));
