//! The grammar of filters.

use super::{Input, Parsed, Place};
use crate::path::{
    filter::{Comparison, Operand, Operator, Test},
    step::Step,
};

impl Input<'_> {
    /// Reads what follows `?(`, with the closing parenthesis.
    pub(super) fn filter(&mut self) -> Parsed<Step> {
        let left = self.operand()?;
        self.spaces();
        let operator = Operator::ALL.into_iter().find(|operator| self.eat(operator.symbol()));
        let right = operator.map(|_| self.operand()).transpose()?;
        let step = match (left, operator.zip(right)) {
            (Operand::Path(field), None) => Step::Where(Test { field, comparison: None }),
            (Operand::Path(path), Some((operator, other))) => comparison(path, operator, other)?,
            (other, Some((operator, Operand::Path(path)))) => {
                comparison(path, operator.mirrored(), other)?
            }
            _ => return Err("a path from `@` on one side"),
        };
        self.expect(")", "a comparison or `)`")?;
        Ok(step)
    }

    fn operand(&mut self) -> Parsed<Operand> {
        self.spaces();
        if let Some(literal) = self.literal()? {
            Ok(literal)
        } else if self.eat("@") || self.rest.starts_with('.') {
            self.steps(Place::Filter).map(Operand::Path)
        } else {
            Err("`@`, a quoted string, a number or a boolean")
        }
    }

    /// Reads a quoted string, a number or a boolean, if one is next.
    pub(in crate::path) fn literal(&mut self) -> Parsed<Option<Operand>> {
        if let Some(quote) = self.opening_quote() {
            return Ok(Some(Operand::Quoted(self.go_string(quote)?)));
        }
        let mut ahead = *self;
        let word = ahead.take(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '+' | '.'));
        if !matches!(word.as_str(), "true" | "false") && word.parse::<f64>().is_err() {
            return Ok(None);
        }
        *self = ahead;
        Ok(Some(Operand::Bare(word)))
    }
}

fn comparison(left: Vec<Step>, operator: Operator, right: Operand) -> Parsed<Step> {
    match (operator, right) {
        (Operator::Equal | Operator::NotEqual, Operand::Quoted(text) | Operand::Bare(text)) => {
            let comparison = Some((operator == Operator::Equal, text));
            Ok(Step::Where(Test { field: left, comparison }))
        }
        (_, Operand::Bare(word)) if !word.parse().is_ok_and(f64::is_finite) => {
            Err("a number, a string or a path to order by")
        }
        (_, right) => Ok(Step::Compare(Comparison { left, operator, right })),
    }
}
