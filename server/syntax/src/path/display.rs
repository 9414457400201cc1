//! The one spelling of each path, which parses to the same path again.

use std::fmt::{self, Display, Formatter};

use super::{
    Path,
    filter::{Comparison, Operand, Test},
    step::{Slice, Step},
};

impl Display for Path {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // The leading dot tells a path from a name, in indexes and field selectors.
        if !self.0.first().is_some_and(|step| is_dotted(step) || *step == Step::Descend) {
            f.write_str(".")?;
        }
        Steps(&self.0).fmt(f)
    }
}

struct Steps<'a>(&'a [Step]);

impl Display for Steps<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (at, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if is_dotted(step) => write!(f, ".{key}")?,
                // The key brings the second dot.
                Step::Descend if self.0.get(at + 1).is_some_and(is_dotted) => f.write_str(".")?,
                Step::Descend => f.write_str("..")?,
                _ => write!(f, "[{}]", in_brackets(step))?,
            }
        }
        Ok(())
    }
}

fn is_dotted(step: &Step) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    matches!(step, Step::Key(key) if !key.is_empty() && key.bytes().all(is_plain))
}

fn in_brackets(step: &Step) -> String {
    match step {
        Step::Key(key) => quoted(key),
        Step::Index(index) => index.to_string(),
        Step::Each => "*".into(),
        Step::Where(Test { field, comparison: None }) => format!("?(@{})", Steps(field)),
        Step::Where(Test { field, comparison: Some((equal, text)) }) => {
            format!("?(@{}{}{})", Steps(field), if *equal { "==" } else { "!=" }, quoted(text))
        }
        Step::Slice(Slice { start, end, stride }) => {
            let end = end.map(|end| end.to_string()).unwrap_or_default();
            if *stride == 1 { format!("{start}:{end}") } else { format!("{start}:{end}:{stride}") }
        }
        Step::Union(members) => members.iter().map(in_brackets).collect::<Vec<_>>().join(","),
        Step::Compare(Comparison { left, operator, right }) => {
            let right = match right {
                Operand::Path(steps) => format!("@{}", Steps(steps)),
                Operand::Quoted(text) => quoted(text),
                Operand::Bare(word) => word.clone(),
            };
            format!("?(@{}{}{right})", Steps(left), operator.symbol())
        }
        Step::Descend => "..".into(),
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
