//! CEL expressions as the server runs them: beside other tasks, and with their failures counted.

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use informerd_expression::{Expression, Failure, Limit};
use informerd_syntax::{json::Value, path::Path};
use prometheus_client::metrics::counter::Counter;

use super::{Error, Key, Reason, block_in_place_if_large};

/// Compiles the expression in a field of a request. An empty field has none.
pub fn parse_expression(
    field: &str,
    text: &str,
    parse: fn(&str) -> Result<Expression, informerd_expression::Error>,
) -> Result<Option<Expression>, Error> {
    if text.is_empty() {
        return Ok(None);
    }
    // The parser may take as long for a byte as others do for a kilobyte.
    let parsed = block_in_place_if_large(text.len() << 10, || parse(text));
    parsed
        .map(Some)
        .map_err(|error| Reason::InvalidExpression.because(format!("`{field}`: {error}")))
}

/// Compiles `cel(EXPRESSION)`. Returns `None` for other text. No path is spelled so, and a server
/// without expressions therefore refuses it.
pub fn parse_wrapped(text: &str) -> Result<Option<Expression>, Error> {
    let Some(rest) = text.trim().strip_prefix("cel(") else { return Ok(None) };
    match rest.strip_suffix(')').filter(|inner| !inner.is_empty()) {
        Some(inner) => parse_expression("cel(...)", inner, Expression::parse),
        None => {
            Err(Reason::InvalidExpression.because("`cel(` needs an expression, and then a `)`"))
        }
    }
}

/// Refuses an expression that lacks its `cel(...)`. It may be a valid path, which selects nothing.
pub fn refuse_unwrapped(field: &str, text: &str) -> Result<(), Error> {
    if !text.starts_with("object.") {
        return Ok(());
    }
    Err(Reason::InvalidPath.because(format!(
        "`{field}` starts with `object.`: write a path as .spec.nodeName, or an expression as \
         cel(object.spec.nodeName)"
    )))
}

/// Runs an evaluation on about `bytes` of JSON. If it proves long, it starts again after the
/// thread's other tasks have moved to another thread.
pub fn evaluate<T>(bytes: usize, run: impl Fn(Limit) -> Result<T, Failure>) -> Result<T, Failure> {
    match block_in_place_if_large(bytes, || run(Limit::Quick)) {
        Err(Failure::TooCostly) => block_in_place_if_large(usize::MAX, || run(Limit::Full)),
        result => result,
    }
}

/// A path or an expression, which gives the values of an object.
#[derive(Clone, Debug, PartialEq)]
pub enum Extractor {
    Path(Path),
    Expression(Expression),
}

impl Extractor {
    pub fn parse(text: &str) -> Result<Self, Error> {
        match parse_wrapped(text)? {
            Some(expression) => Ok(Self::Expression(expression)),
            None => Ok(Self::Path(Path::parse(text)?)),
        }
    }

    pub fn values(&self, json: &str) -> Result<Vec<String>, Failure> {
        match self {
            Self::Path(path) => block_in_place_if_large(json.len(), || {
                Ok(path
                    .select(json)
                    .into_iter()
                    .filter_map(Value::scalar)
                    .map(String::from)
                    .collect())
            }),
            Self::Expression(expression) => {
                evaluate(json.len(), |limit| expression.values(json, limit))
            }
        }
    }
}

impl fmt::Display for Extractor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.fmt(f),
            Self::Expression(expression) => write!(f, "cel({expression})"),
        }
    }
}

/// Counts the failures of the expressions of one request, source or index.
#[derive(Default)]
pub struct ExpressionErrors {
    count: AtomicU64,
    first: OnceLock<Arc<str>>,
    /// The cache's metric, which counts them too.
    of_cache: Counter,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExpressionReport {
    pub errors: u64,
    /// The object's key and the cause.
    pub first_error: Option<Arc<str>>,
}

impl ExpressionErrors {
    pub fn new(of_cache: &Counter) -> Self {
        Self { of_cache: of_cache.clone(), ..Self::default() }
    }

    pub fn record(&self, key: &Key, failure: &Failure) {
        self.first.get_or_init(|| format!("{:?}: {failure}", key.as_str()).into());
        self.count.fetch_add(1, Ordering::Relaxed);
        self.of_cache.inc();
    }

    /// Takes on failures that the cache has counted already.
    pub fn adopt(&self, report: ExpressionReport) {
        let Some(first) = report.first_error else { return };
        self.first.get_or_init(|| first);
        self.count.fetch_add(report.errors, Ordering::Relaxed);
    }

    pub fn report(&self) -> ExpressionReport {
        let errors = self.count.load(Ordering::Relaxed);
        ExpressionReport { errors, first_error: self.first.get().cloned() }
    }
}
