//! kubectl's JSONPath templates, for informerctl's output: text, with actions in braces.
//!
//! The steps are those of a [`Path`](super::Path). They are [followed](walk) as kubectl follows
//! them, which a cache could not afford.

mod walk;

use self::walk::Walk;
use super::{
    filter::Operand,
    parse::{Input, Parsed, Place},
    step::Step,
};
use crate::json::Value;

const MAX_NESTED_RANGES: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("expected {expected} at character {at}")]
    Syntax { at: usize, expected: &'static str },
    #[error("array index out of bounds: index {index}, length {len}")]
    OutOfBounds { index: isize, len: usize },
    #[error("a slice starts at {start}, after its end at {end}")]
    Backwards { start: isize, end: isize },
    #[error("an index, a slice or a filter is applied to a value that is not a list")]
    NotAList,
    #[error("the template selects the same values too many times")]
    TooMuchWork,
}

#[derive(Clone, Debug)]
pub struct Template(Vec<Node>);

#[derive(Clone, Debug)]
enum Node {
    Text(String),
    Values(Vec<Step>),
    /// `{range STEPS}BODY{end}`
    Range(Vec<Step>, Vec<Node>),
}

/// A piece of a template's output.
#[derive(Debug)]
pub enum Piece<'a> {
    Text(&'a str),
    /// What one action has selected.
    Values(Vec<Value<'a>>),
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut input = Input { rest: text, in_template: true };
        let nodes = nodes(&mut input, 0);
        nodes.map(Self).map_err(|expected| Error::Syntax { at: input.position(text), expected })
    }

    /// A key that `json` lacks is no error, but an index that a list lacks is one.
    pub fn evaluate<'a>(&'a self, json: &'a str) -> Result<Vec<Piece<'a>>, Error> {
        let mut pieces = Vec::new();
        evaluate(&self.0, Value::new(json), &mut Walk::new(json), &mut pieces)?;
        Ok(pieces)
    }
}

/// Reads up to the `{end}` of the innermost of the open `ranges`, or to the end of the text.
fn nodes(input: &mut Input<'_>, ranges: usize) -> Parsed<Vec<Node>> {
    let mut found = Vec::new();
    loop {
        let text = input.take(|c| c != '{');
        if !text.is_empty() {
            found.push(Node::Text(text));
        }
        if !input.eat("{") {
            return Ok(found);
        }
        input.spaces();
        if ranges > 0 && input.eat("end") {
            input.expect("}", "`}`")?;
            return Ok(found);
        } else if input.eat("range") {
            if ranges == MAX_NESTED_RANGES {
                return Err("fewer ranges inside each other");
            }
            let steps = action(input)?;
            found.push(Node::Range(steps, nodes(input, ranges + 1)?));
        } else if !input.rest.starts_with('.')
            && let Some(Operand::Quoted(text) | Operand::Bare(text)) = input.literal()?
        {
            input.expect("}", "`}`")?;
            found.push(Node::Text(text));
        } else {
            found.push(Node::Values(action(input)?));
        }
    }
}

/// Reads a path and the closing brace. To kubectl, both `@` and `$` are the current value.
fn action(input: &mut Input<'_>) -> Parsed<Vec<Step>> {
    input.spaces();
    input.take(|c| matches!(c, '@' | '$'));
    let steps = input.steps(Place::Path)?;
    input.expect("}", "`.`, `[` or `}`")?;
    Ok(steps)
}

fn evaluate<'a>(
    nodes: &'a [Node],
    current: Value<'a>,
    walk: &mut Walk,
    pieces: &mut Vec<Piece<'a>>,
) -> Result<(), Error> {
    for node in nodes {
        match node {
            Node::Text(text) => pieces.push(Piece::Text(text)),
            Node::Values(steps) => pieces.push(Piece::Values(walk.follow(steps, current)?)),
            Node::Range(steps, body) => {
                for value in walk.follow(steps, current)? {
                    evaluate(body, value, walk, pieces)?;
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::path::tests::POD;

    fn render(text: &str, json: &str) -> Result<String, Error> {
        let template = Template::parse(text)?;
        let pieces = template.evaluate(json)?.into_iter().map(|piece| match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Values(values) => {
                values.iter().flat_map(|value| value.scalar()).collect::<Vec<_>>().join(" ")
            }
        });
        Ok(pieces.collect())
    }

    #[test]
    fn text_ranges_and_unions_come_in_the_order_of_kubectl() {
        for (text, expected) in [
            ("n={ .spec.n }{.absent}{'}'}", "n=3}"),
            (r#"{range .spec.cs[*]}{@.name}:{.image}{"\n"}{end}."#, "a:i\nb:\nc:k\n."),
            ("{range .spec.none[*]}{range .a}x{end}y{end}z", "z"),
            ("{.spec.cs[*]['name','image']}", "a b c i k"),
            ("{.spec.cs[0,0].name}", "a a"),
            (r"{['spec.n']} {.metadata.labels['a\.io/b']} {.metadata.labels.a\.io/b}", "3 x x"),
            ("{..cs[?(@.name>'a')].name}", "b c"),
        ] {
            assert_eq!(render(text, POD).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, expected) in [
            ("{.a", "`}` at character 4"),
            ("{end}", "at character 2"),
            ("{.spec.cs[3]}", "index 3, length 3"),
            ("{.spec.cs[1:9]}", "index 8, length 3"),
            ("{.spec.cs[2:1]}", "after its end"),
            ("{.spec[0]}", "not a list"),
            (&"{range @}".repeat(33), "fewer ranges"),
        ] {
            let error = render(text, POD).unwrap_err().to_string();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn a_template_that_doubles_its_values_at_each_step_is_stopped() {
        let json = "[".repeat(60) + &"]".repeat(60);
        for text in [format!("{{{}}}", "[0,0]".repeat(50)), "{range [0,0]}".repeat(32)] {
            assert!(matches!(render(&text, &json), Err(Error::TooMuchWork)));
        }
    }
}
