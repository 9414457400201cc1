//! Parses an expression, and walks its tree once. The walk refuses unknown names, notes what is read
//! of the variables, and puts the [meter](crate::meter) around every operand that may be large.

use std::{collections::BTreeSet, mem::take, panic::catch_unwind};

use cel::{
    Env, IdedExpr, ParseErrors,
    common::ast::{
        CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, SourceInfo, operators,
    },
};
use informerd_syntax::path::Path;

use crate::{
    Error, library,
    meter::{FACTOR, KEY, OPERAND, POSITIONS, RANGE, VALUE_COST},
    reads::{Need, Place, Read, Step},
};

pub const MAX_BYTES: usize = 4096;
pub const MAX_NESTING: u16 = 32;
/// A macro puts a few levels of its own into the tree, so the tree may be deeper than the text.
const MAX_DEPTH: usize = 3 * MAX_NESTING as usize;
/// The parser recurses, with large frames. Only the part of this that it uses takes memory.
const PARSER_STACK_BYTES: usize = 64 << 20;
/// The variable in which a macro builds its result. The interpreter does that in place, but only if
/// it finds the variable unwrapped.
const ACCUMULATOR: &str = "@result";

/// What the parser quotes after a common mistake, and what to say in its place.
const MISTAKES: [(&str, &str); 3] = [
    ("error at: '=", "a single `=` means nothing: compare with `==`"),
    ("input 'and'", "write `&&` for `and`"),
    ("input 'or'", "write `||` for `or`"),
];

pub struct Compiled {
    pub source: String,
    pub tree: IdedExpr,
    pub depth: usize,
    pub reads: Vec<Read>,
    pub paths_used: Vec<Path>,
    pub paths_probed: Vec<Path>,
}

pub fn compile(text: &str, variables: &[&'static str]) -> Result<Compiled, Error> {
    if text.len() > MAX_BYTES {
        return Err(Error::TooLong);
    }
    catch_unwind(|| stacker::grow(PARSER_STACK_BYTES, || parse_and_walk(text, variables)))
        .unwrap_or_else(|_| Err(Error::at(1, 1, "the parser cannot read this")))
}

fn parse_and_walk(text: &str, variables: &[&'static str]) -> Result<Compiled, Error> {
    let env = library::environment();
    let parser = env.parser().max_recursion_depth(MAX_NESTING).error_recovery_limit(1);
    let (mut tree, offsets) = parser.parse_with_source_info(text).map_err(first_error)?;
    let bind = |&variable: &&'static str| {
        (variable.to_owned(), Some(Place { variable, steps: Vec::new() }))
    };
    let mut walk = Walk {
        env: &env,
        offsets: &offsets,
        scope: variables.iter().map(bind).collect(),
        reads: BTreeSet::new(),
        depth: 0,
        deepest: 0,
        nodes: 0,
    };
    walk.operand(&mut tree)?;
    let paths = |need| {
        let reads = walk.reads.iter().filter(|read| read.need == need);
        Vec::from_iter(reads.map(Read::path).collect::<BTreeSet<_>>())
    };
    Ok(Compiled {
        source: text.trim().to_owned(),
        tree,
        paths_used: paths(Need::Value),
        paths_probed: paths(Need::Presence),
        depth: walk.deepest,
        reads: walk.reads.into_iter().collect(),
    })
}

fn first_error(ParseErrors { errors }: ParseErrors) -> Error {
    if errors
        .iter()
        .any(|error| format!("{} {:?}", error.msg, error.source).contains("Recursion limit"))
    {
        return Error::TooDeep;
    }
    // An error about the errors themselves has no position.
    let Some(error) = errors.iter().find(|error| error.pos.0 > 0) else {
        return Error::at(1, 1, "a syntax error");
    };
    let message = error.msg.trim_start_matches("Syntax error: ");
    let mend = MISTAKES.iter().find(|(quoted, _)| message.contains(quoted));
    let message = mend.map_or(message, |(_, mend)| mend);
    Error::at(error.pos.0 as usize, error.pos.1.max(1) as usize, message)
}

/// What is known of the value of a node: where it is in a variable, if it is a part of one.
type Walked = Result<Option<Place>, Error>;

struct Walk<'a> {
    env: &'a Env,
    offsets: &'a SourceInfo,
    /// The variables in scope, innermost last.
    scope: Vec<(String, Option<Place>)>,
    reads: BTreeSet<Read>,
    depth: usize,
    deepest: usize,
    /// How many nodes have been visited. One with a long name or literal counts as several.
    nodes: usize,
}

impl Walk<'_> {
    /// Visits a node whose whole value is used, and meters it.
    fn operand(&mut self, node: &mut IdedExpr) -> Result<(), Error> {
        self.value(node)?;
        // A list or a map is metered through its elements.
        let is_free = matches!(node.expr, Expr::Literal(_) | Expr::List(_) | Expr::Map(_));
        if !is_free && !matches!(&node.expr, Expr::Ident(name) if name == ACCUMULATOR) {
            wrap(node, OPERAND, &[]);
        }
        Ok(())
    }

    /// Visits a node whose whole value is used, at no cost or at one that another node pays.
    fn value(&mut self, node: &mut IdedExpr) -> Result<(), Error> {
        let place = self.visit(node)?;
        self.read(place, Need::Value);
        Ok(())
    }

    /// Visits a node of which one field or item is taken. That is free in a part of a variable. In
    /// an optional the interpreter copies it, and any computed value may be an optional.
    fn container(&mut self, node: &mut IdedExpr) -> Walked {
        let place = self.visit(node)?;
        if place.is_none() || is_optional(node) {
            wrap(node, OPERAND, &[]);
        }
        Ok(place)
    }

    fn read(&mut self, place: Option<Place>, need: Need) {
        self.reads.extend(place.map(|place| Read { place, need }));
    }

    fn visit(&mut self, node: &mut IdedExpr) -> Walked {
        self.nodes += 1 + own_bytes(node) / VALUE_COST;
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        if self.depth > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let place = self.visit_by_kind(node);
        self.depth -= 1;
        place
    }

    fn visit_by_kind(&mut self, node: &mut IdedExpr) -> Walked {
        if self.free_name(node).is_some_and(|name| self.env.types().find_type(&name).is_some()) {
            return Ok(None);
        }
        match &mut node.expr {
            Expr::Literal(_) => {}
            Expr::Ident(name) => return self.variable(node.id, name),
            Expr::Select(select) => {
                let place =
                    then(self.container(&mut select.operand)?, Step::Key(select.field.clone()));
                if !select.test {
                    return Ok(place);
                }
                self.read(place, Need::Presence);
            }
            // Its result may be far larger than its operand, and `||` would drop that unmetered.
            Expr::Call(call) if call.func_name == "range" => {
                self.call(node.id, call)?;
                wrap(node, OPERAND, &[]);
            }
            Expr::Call(call) => return self.call(node.id, call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension)?,
            Expr::List(list) => list.elements.iter_mut().try_for_each(|item| self.element(item))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else { continue };
                    self.element(&mut entry.key)?;
                    self.element(&mut entry.value)?;
                }
            }
            Expr::Struct(_) | Expr::Unspecified => {
                return Err(self.error(node.id, "there are no message types: write a map"));
            }
        }
        Ok(None)
    }

    /// Visits an element of a list or a map, which is copied into that.
    fn element(&mut self, node: &mut IdedExpr) -> Result<(), Error> {
        self.value(node)?;
        wrap(node, OPERAND, &[]);
        Ok(())
    }

    fn variable(&self, id: u64, name: &str) -> Walked {
        let known = self.scope.iter().rfind(|(known, _)| known == name);
        known.map(|(_, place)| place.clone()).ok_or_else(|| {
            let mend = match name {
                "oldObject" => "only `changed_when` has it".into(),
                "self" => "the object is `object`".into(),
                "old" | "oldSelf" => "in `changed_when`, the old version is `oldObject`".into(),
                "now" => "write the time itself, as timestamp('2026-01-01T00:00:00Z')".into(),
                _ if name.starts_with('.') => format!("write object{name}"),
                _ if self.offsets.source.contains(&format!("/{name}")) => {
                    "a key with dots or a slash goes in brackets, as labels['a.io/b']".into()
                }
                _ => format!("write object.{name} for a field, or '{name}' for text"),
            };
            self.error(id, &format!("there is no variable `{name}`: {mend}"))
        })
    }

    /// The dotted name that a node spells, unless that starts with a variable.
    fn free_name(&self, node: &IdedExpr) -> Option<String> {
        match &node.expr {
            Expr::Ident(name) if self.scope.iter().all(|(known, _)| known != name) => {
                Some(name.clone())
            }
            Expr::Select(select) if !select.test => {
                Some(format!("{}.{}", self.free_name(&select.operand)?, select.field))
            }
            _ => None,
        }
    }

    fn call(&mut self, id: u64, call: &mut CallExpr) -> Walked {
        // In `sets.contains(a, b)` the target is a part of the function's name.
        let namespace = call.target.as_ref().and_then(|target| self.free_name(target));
        let qualified = namespace.map(|namespace| format!("{namespace}.{}", call.func_name));
        if let Some(name) = qualified.filter(|name| self.env.function(name).is_some()) {
            call.func_name = name;
            call.target = None;
        }
        let name = call.func_name.as_str();
        let mut operands: Vec<_> =
            call.target.as_deref_mut().into_iter().chain(&mut call.args).collect();
        match (name, &mut operands[..]) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [container, key]) => {
                let step = text(key).map_or(Step::Each, |key| Step::Key(key.into()));
                self.operand(key)?;
                let place = self.container(container)?;
                if place.is_some() && step == Step::Each {
                    wrap(key, KEY, &[]);
                }
                return Ok(then(place, step));
            }
            (operators::IN, [key, container]) if let Some(key) = text(key) => {
                let place = self.visit(container)?;
                self.read(then(place.clone(), Step::Key(key.into())), Need::Presence);
                self.read(then(place, Step::Item), Need::Value);
                wrap(container, OPERAND, &[]);
            }
            ("size", [sized]) => {
                let place = self.visit(sized)?;
                self.read(then(place, Step::Each), Need::Presence);
                wrap(sized, OPERAND, &[]);
            }
            (
                operators::CONDITIONAL
                | operators::LOGICAL_AND
                | operators::LOGICAL_OR
                | operators::LOGICAL_NOT
                | operators::NOT_STRICTLY_FALSE,
                operands,
            ) => operands.iter_mut().try_for_each(|operand| self.value(operand))?,
            (_, operands) => self.function(id, name, operands)?,
        }
        Ok(None)
    }

    fn function(
        &mut self,
        id: u64,
        name: &str,
        operands: &mut [&mut IdedExpr],
    ) -> Result<(), Error> {
        let is_operator = matches!(name, operators::IN | operators::NEGATE)
            || name.starts_with('_')
                && !name.contains(char::is_alphanumeric)
                && name.contains(|c| c != '_');
        if !is_operator && self.env.function(name).is_none() {
            let mend = if name == "cel" { ": here an expression stands alone" } else { "" };
            return Err(self.error(id, &format!("there is no function `{name}`{mend}")));
        }
        if let ("matches" | "find" | "findAll", [_, pattern, ..]) = (name, &*operands)
            && let Some(Err(message)) = text(pattern).map(library::check_pattern)
        {
            return Err(self.error(pattern.id, &message));
        }
        let Some(divisor) = library::product_divisor(name) else {
            return operands.iter_mut().try_for_each(|operand| self.operand(operand));
        };
        // No other call has been visited at this count.
        let call = self.nodes;
        for (position, operand) in operands.iter_mut().enumerate() {
            self.value(operand)?;
            wrap(operand, FACTOR, &[call, position % POSITIONS, divisor]);
        }
        if let ("distinct", [list]) = (name, operands) {
            wrap(list, FACTOR, &[call, 1, divisor]);
        }
        Ok(())
    }

    fn comprehension(&mut self, loop_: &mut ComprehensionExpr) -> Result<(), Error> {
        let mut range = self.visit(&mut loop_.iter_range)?;
        self.read(then(range.clone(), Step::Each), Need::Presence);
        self.operand(&mut loop_.accu_init)?;
        let outer = self.scope.len();
        let nodes = self.nodes;
        // Each round copies the names of its variables.
        let names = loop_.iter_var.len() + loop_.iter_var2.as_ref().map_or(0, String::len);
        self.nodes += names / VALUE_COST;
        self.scope.push((loop_.accu_var.clone(), None));
        // One variable is a list's item or a map's key. Of two, the first is the index or the key.
        if let Some(second) = &loop_.iter_var2 {
            self.scope.push((second.clone(), then(range.take(), Step::Each)));
        }
        self.scope.push((loop_.iter_var.clone(), then(range, Step::Item)));
        self.value(&mut loop_.loop_cond)?;
        self.value(&mut loop_.loop_step)?;
        wrap(&mut loop_.iter_range, RANGE, &[self.nodes - nodes]);
        self.scope.truncate(outer + 1);
        self.value(&mut loop_.result)?;
        self.scope.truncate(outer);
        Ok(())
    }

    fn error(&self, id: u64, message: &str) -> Error {
        let offset = self.offsets.offset_for(id).map_or(0, |(start, _)| start as usize);
        let source = &self.offsets.source;
        let before = &source[..source.floor_char_boundary(offset)];
        let line = before.rsplit('\n').next().unwrap_or_default();
        Error::at(before.matches('\n').count() + 1, line.chars().count() + 1, message)
    }
}

fn then(place: Option<Place>, step: Step) -> Option<Place> {
    place.map(|place| place.then(step))
}

/// The bytes that the interpreter may copy or hash each time it comes to this very node.
fn own_bytes(node: &IdedExpr) -> usize {
    match &node.expr {
        Expr::Literal(LiteralValue::Bytes(bytes)) => bytes.inner().len(),
        Expr::Ident(name) => name.len(),
        Expr::Select(select) => select.field.len(),
        _ => text(node).map_or(0, str::len),
    }
}

/// The text of a string literal.
fn text(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// Whether a visited chain of fields and indexes gives an optional. Such a chain is metered at each
/// of its steps from the first `?` on, so its container shows it.
fn is_optional(node: &IdedExpr) -> bool {
    let is_metered =
        |node: &IdedExpr| matches!(&node.expr, Expr::Call(call) if call.func_name == OPERAND);
    match &node.expr {
        Expr::Select(select) => is_metered(&select.operand),
        Expr::Call(call) if call.func_name == operators::INDEX => is_metered(&call.args[0]),
        Expr::Call(_) => true,
        _ => false,
    }
}

/// Replaces `node` with `function(node, constants...)`.
fn wrap(node: &mut IdedExpr, function: &str, constants: &[usize]) {
    let id = node.id;
    let literal = |&number: &usize| Expr::Literal(LiteralValue::Int((number as i64).into()));
    let constants = constants.iter().map(literal).map(|expr| IdedExpr { id, expr });
    let args = [take(node)].into_iter().chain(constants).collect();
    *node = IdedExpr {
        id,
        expr: Expr::Call(CallExpr { func_name: function.into(), target: None, args }),
    };
}
