//! Feeds every parser to its laws. `make fuzz` runs it, and so does `cargo fuzz run parsers`.
//!
//! The parsers are pure, so they are compiled from the server's files without its dependencies.
//! Only the error types that they return are stood in for.

#![no_main]
// The server uses the rest of each file.
#![allow(dead_code, unused_imports)]

#[path = "../src"]
mod server {
    pub mod json;
    pub mod path;
    pub mod selector;

    pub mod properties {
        pub mod laws;
    }

    pub mod query {
        mod token;
        pub use token::Token;
    }

    pub mod error {
        pub struct Error;

        pub enum Reason {
            InvalidToken,
        }

        impl Reason {
            pub fn because(self, _message: &str) -> Error {
                Error
            }
        }
    }

    pub mod object {
        mod head;
        pub use head::{Head, Unreadable};

        pub struct Key;

        impl Key {
            pub fn new(_namespace: &str, _name: &str) -> Self {
                Self
            }
        }
    }

    pub mod upstream {
        pub mod frames;

        #[derive(Debug)]
        pub enum Error {
            Status,
            Unreadable(String),
        }

        impl Error {
            pub fn status(_code: http::StatusCode, _retry: Option<u64>, _body: &[u8]) -> Self {
                Self::Status
            }
        }

        impl From<crate::object::Unreadable> for Error {
            fn from(error: crate::object::Unreadable) -> Self {
                Self::Unreadable(error.to_string())
            }
        }
    }
}

use server::{properties::laws, *};

// The first line is a selector, a path or a token. The rest is JSON, or a reply.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let (line, rest) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let (text, json) = (String::from_utf8_lossy(line), String::from_utf8_lossy(rest));
    laws::label_selector(&text);
    laws::field_selector(&text, &json);
    laws::path(&text, &json);
    laws::token(&text);
    laws::json(&json);
    laws::watch(rest, line.len() + 1);
    laws::list(rest, line.len() + 1);
});
