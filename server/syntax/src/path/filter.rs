//! The filters of a path: what stands in `[?(…)]`, and which items pass it.

use std::cmp::Ordering;

use super::step::Step;
use crate::json::Value;

/// Holds for an item that has `field`, with a value that passes the comparison, if any.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Test {
    pub field: Vec<Step>,
    /// Whether the value must equal the text, or differ from it.
    pub comparison: Option<(bool, String)>,
}

/// A filter that orders, or that has a path on both sides. It holds if any value at `left` passes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Comparison {
    pub left: Vec<Step>,
    pub operator: Operator,
    pub right: Operand,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Operator {
    Equal,
    NotEqual,
    LessOrEqual,
    GreaterOrEqual,
    Less,
    Greater,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Operand {
    /// It must lead to exactly one value. Comparing several with several would be quadratic.
    Path(Vec<Step>),
    Quoted(String),
    /// A number or a boolean.
    Bare(String),
}

impl Test {
    /// `read` gives the values at a path in the item.
    pub fn holds<'a>(&self, mut read: impl FnMut(&[Step]) -> Vec<Value<'a>>) -> bool {
        read(&self.field).iter().any(|value| match &self.comparison {
            None => true,
            Some((equal, text)) => value.scalar().is_some_and(|v| (v == *text) == *equal),
        })
    }
}

impl Comparison {
    /// `read` gives the values at a path in the item.
    pub fn holds<'a>(&self, mut read: impl FnMut(&[Step]) -> Vec<Value<'a>>) -> bool {
        let (right, is_string) = match &self.right {
            Operand::Quoted(text) => (Some(text.into()), true),
            Operand::Bare(text) => (Some(text.into()), false),
            Operand::Path(steps) => match read(steps)[..] {
                [value] => (value.scalar(), value.is_string()),
                _ => return false,
            },
        };
        let Some(right) = right else { return false };
        let right_number = if is_string { None } else { Number::parse(&right) };
        read(&self.left).iter().any(|value| {
            let Some(left) = value.scalar() else { return false };
            let order = || match value.is_string() {
                true => is_string.then(|| left.cmp(&right)),
                false => Number::parse(&left)?.compare(right_number?),
            };
            match self.operator {
                Operator::Equal => left == right,
                Operator::NotEqual => left != right,
                Operator::LessOrEqual => order().is_some_and(Ordering::is_le),
                Operator::GreaterOrEqual => order().is_some_and(Ordering::is_ge),
                Operator::Less => order().is_some_and(Ordering::is_lt),
                Operator::Greater => order().is_some_and(Ordering::is_gt),
            }
        })
    }
}

/// Integers are compared as such, since a float can't tell large ones apart.
#[derive(Clone, Copy)]
struct Number {
    integer: Option<i128>,
    float: f64,
}

impl Number {
    fn parse(text: &str) -> Option<Self> {
        Some(Self { integer: text.parse().ok(), float: text.parse().ok()? })
    }

    fn compare(self, other: Self) -> Option<Ordering> {
        match (self.integer, other.integer) {
            (Some(own), Some(other)) => Some(own.cmp(&other)),
            _ => self.float.partial_cmp(&other.float),
        }
    }
}

impl Operator {
    /// No operator's symbol starts with that of an earlier one.
    pub const ALL: [Self; 6] = [
        Self::Equal,
        Self::NotEqual,
        Self::LessOrEqual,
        Self::GreaterOrEqual,
        Self::Less,
        Self::Greater,
    ];

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::LessOrEqual => "<=",
            Self::GreaterOrEqual => ">=",
            Self::Less => "<",
            Self::Greater => ">",
        }
    }

    /// The operator that says the same with its sides swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::GreaterOrEqual => Self::LessOrEqual,
            Self::Less => Self::Greater,
            Self::Greater => Self::Less,
        }
    }
}
