//! Turns a command's failure into a message and an exit code.

use std::process::ExitCode;

use informerd_client::ErrorKind;

use crate::output;

/// The command worked, and its answer is no: the object or queue is absent, or the cache differs.
#[derive(Debug)]
pub struct Negative(pub String);

impl std::fmt::Display for Negative {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Negative {}

/// The arguments make no sense together, in a way that their parser can't see.
#[derive(Debug)]
pub struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

pub fn is_unreachable(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(informerd_client::Error::kind) == Some(ErrorKind::Unreachable)
}

/// Prints `error` to standard error, and returns the exit code for it.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<output::Closed>() {
        return ExitCode::SUCCESS;
    }
    let kind = error.downcast_ref().map(informerd_client::Error::kind);
    let hint = match kind {
        Some(ErrorKind::Unreachable) => {
            "\nIs `informerd serve` running? See --address and --ca-file."
        }
        _ => "",
    };
    let mut text = format!("{error:#}");
    if kind.is_some() {
        // informerd's message may quote a key or a name. Other errors may have several lines.
        text = output::escape(&text);
    }
    output::note(&format!("error: {text}{hint}"));
    ExitCode::from(match kind {
        None if error.is::<Negative>() => 1,
        None if error.is::<Usage>() => 2,
        Some(ErrorKind::Config | ErrorKind::InvalidArgument) => 2,
        Some(ErrorKind::Unreachable | ErrorKind::Unavailable) => 3,
        _ => 4,
    })
}
