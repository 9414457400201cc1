//! Why an expression is refused, and why one fails on an object.

use std::{fmt::Display, sync::Arc};

use cel::{ExecutionError, common::value::Val};

use crate::compile::{MAX_BYTES, MAX_NESTING};

/// The most characters of the parser's message that are passed on. It may list every token.
const MAX_MESSAGE_CHARS: usize = 200;

/// Why an expression does not compile.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("an expression may have at most {MAX_BYTES} bytes")]
    TooLong,
    #[error("an expression may be nested at most {MAX_NESTING} levels deep")]
    TooDeep,
    #[error("line {line}, column {column}: {message}")]
    Syntax { line: usize, column: usize, message: String },
}

impl Error {
    pub(crate) fn at(line: usize, column: usize, message: &str) -> Self {
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let message = message.chars().take(MAX_MESSAGE_CHARS).map(printable).collect();
        Self::Syntax { line, column, message }
    }
}

/// Why an expression has no result for one object. It quotes nothing of the object.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("it takes more work than the limit for one object")]
    TooCostly,
    #[error("{0}")]
    Other(Arc<str>),
}

impl Failure {
    pub(crate) fn because(message: impl Display) -> Self {
        Self::Other(message.to_string().into())
    }

    pub(crate) fn wrong_type(value: &dyn Val, wanted: &str) -> Self {
        Self::because(format!("it gives a value of type {}, not {wanted}", value.get_type().name()))
    }

    /// Most of the interpreter's own messages show values, which may be a Secret's.
    pub(crate) fn of(error: ExecutionError, source: &str) -> Self {
        use ExecutionError::*;
        Self::because(match error {
            IterationBudgetExceeded { .. } => return Self::TooCostly,
            NoSuchKey(key) if source.contains(&**key) => {
                format!("no such key {key:?}: test it with has() or `in`, or use `.?`")
            }
            NoSuchKey(_) => "no such key, where the key is computed".into(),
            // These two name only types.
            NoSuchOverload(error) => error.to_string(),
            UnexpectedType { got, want } => format!("found {got} where {want} is needed"),
            FunctionError { function, .. } => format!("{function} cannot take its arguments"),
            UnsupportedBinaryOperator(name, ..) => format!("cannot {name} values of these types"),
            ValuesNotComparable(..) => "values of these types cannot be compared".into(),
            IndexOutOfBounds(_) => "an index is out of bounds".into(),
            DivisionByZero(_) | RemainderByZero(_) => "division by zero".into(),
            Overflow(..) => "a number overflows".into(),
            DuplicateKey(_) => "a map has a key twice".into(),
            _ => "a value has the wrong type".into(),
        })
    }
}
