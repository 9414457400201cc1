//! What the modules named `fuzz` share. `make fuzz` runs their tests with more cases and new seeds.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// One of `samples` after a few edits. Each puts one of `pieces`, any character or nothing in the
/// place of a word or of a few characters. So much of the text is still valid, or nearly.
pub fn damaged(
    samples: &'static [&'static str],
    pieces: &'static [&'static str],
) -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        6 => select(pieces).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
        1 => Just(String::new()),
    ];
    let edit = (any::<Index>(), 0..3_usize, piece);
    (select(samples), vec(edit, 0..4)).prop_map(|(sample, edits)| {
        let mut parts = words_and_signs(sample);
        for (at, removed, piece) in &edits {
            let start = at.index(parts.len() + 1);
            parts.splice(start..parts.len().min(start + removed), [piece.as_str()]);
        }
        parts.concat()
    })
}

/// Cuts text into runs of letters and digits, and single other characters.
fn words_and_signs(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while let Some(first) = text.chars().next() {
        let word_len = text.find(|c: char| !c.is_alphanumeric()).unwrap_or(text.len());
        let (part, rest) = text.split_at(word_len.max(first.len_utf8()));
        parts.push(part);
        text = rest;
    }
    parts
}
