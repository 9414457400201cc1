//! Lets a command's flags come before its verb, as kubectl does: `informerctl -n shop get pods`.

use std::ffi::OsString;

use clap::{Arg, Command};

/// `words` with the verb just after the program's name, where clap expects it.
pub fn to_front(program: &Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let mut at = 1;
    while let Some(word) = words.get(at).and_then(|word| word.to_str()) {
        if program.find_subcommand(word).is_some() {
            words[1..=at].rotate_right(1);
            break;
        }
        if !word.starts_with('-') || matches!(word, "--" | "-h" | "--help" | "-V" | "--version") {
            break;
        }
        at += if is_followed_by_value(program, word) { 2 } else { 1 };
    }
    words
}

/// A flag that takes a value does so in every command that has it.
fn is_followed_by_value(program: &Command, word: &str) -> bool {
    let commands = [program].into_iter().chain(program.get_subcommands());
    let flags = commands.flat_map(Command::get_arguments);
    let with_value: Vec<&Arg> = flags.filter(|flag| flag.get_action().takes_values()).collect();
    if let Some(long) = word.strip_prefix("--") {
        return with_value.iter().any(|flag| flag.get_long() == Some(long));
    }
    // In a group such as `-An`, the rest of the word is the value of the first flag that takes one.
    let takes_value = |short| with_value.iter().any(|flag| flag.get_short() == Some(short));
    word.split_once(takes_value).is_some_and(|(_, value)| value.is_empty())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::args::Args;

    #[test]
    fn the_verb_is_the_first_word_that_is_no_flag_and_no_value() {
        for (given, expected) in [
            ("x -n shop get pods", "x get -n shop pods"),
            ("x -n get -A --context list watch get", "x watch -n get -A --context list get"),
            (
                "x -nshop -ojson --selector=a -Al b get po",
                "x get -nshop -ojson --selector=a -Al b po",
            ),
            ("x get -n shop pods", "x get -n shop pods"),
            ("x --help get", "x --help get"),
            ("x pods get", "x pods get"),
            ("x -n", "x -n"),
        ] {
            let words = to_front(&Args::command(), given.split(' ').map(Into::into).collect());
            assert_eq!(words, expected.split(' ').collect::<Vec<_>>());
        }
    }
}
