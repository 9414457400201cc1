//! Counts the work of one evaluation, and ends it at the limit.
//!
//! The interpreter can only count iterations, and one iteration may copy or compare a megabyte. So
//! the compiler wraps operands in calls of the functions here, which charge for a value's size and
//! hand it on. A unit of work is about one byte that is copied or compared.

use std::cell::RefCell;

use cel::{
    DeclarationError, Env, ExecutionError,
    common::{
        traits::{Indexer, Iterable},
        types::{
            CelBytes, CelDouble, CelInt, CelList, CelMap, CelOptional, CelString, DYN_TYPE,
            INT_TYPE, MAP_TYPE, Type,
        },
        value::{CowVal, Val},
    },
};

/// `@operand(value)` charges for the value's size.
pub const OPERAND: &str = "@operand";
/// `@factor(value, call, position, divisor)` also charges for its size times that of the largest
/// other operand of the same call, over `divisor`. It is for functions that are not linear.
pub const FACTOR: &str = "@factor";
/// `@key(value)` refuses a double that is no index. The interpreter would copy the list into its error.
pub const KEY: &str = "@key";
/// `@range(value, nodes)` charges for a loop whose body has so many nodes.
pub const RANGE: &str = "@range";

/// The cost of any value beside its content, and of one node of the expression.
pub const VALUE_COST: usize = 32;
/// How many operands of one call are told apart.
pub const POSITIONS: usize = 4;

/// The most work for one object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// For an index, since every change of its cache waits for the evaluation.
    Index = 128 << 10,
    /// Short enough to run between other tasks.
    Quick = 512 << 10,
    Full = 8 << 20,
}

struct Meter {
    left: usize,
    /// For each call that has factors, the latest sizes of its operands.
    factors: Vec<[usize; POSITIONS]>,
}

thread_local! {
    // The interpreter gives a function nothing but its arguments.
    static METER: RefCell<Meter> = const { RefCell::new(Meter { left: 0, factors: Vec::new() }) };
}

pub fn start(limit: Limit) {
    METER.set(Meter { left: limit as usize, factors: Vec::new() });
}

/// The one error that `||`, `exists` and the like cannot absorb.
pub fn exceeded() -> ExecutionError {
    ExecutionError::IterationBudgetExceeded { limit: 0 }
}

pub fn charge(cost: usize) -> Result<(), ExecutionError> {
    METER.with_borrow_mut(|meter| {
        meter.left = meter.left.saturating_sub(cost);
        if meter.left == 0 { Err(exceeded()) } else { Ok(()) }
    })
}

pub fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload(OPERAND, OPERAND, vec![DYN_TYPE], operand)?;
    env.add_overload(FACTOR, FACTOR, vec![DYN_TYPE, INT_TYPE, INT_TYPE, INT_TYPE], factor)?;
    env.add_overload(KEY, KEY, vec![DYN_TYPE], key)?;
    env.add_overload(RANGE, RANGE, vec![DYN_TYPE, INT_TYPE], range)
}

type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

fn size(value: &dyn Val) -> usize {
    let content = if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| size(&**item)).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| size(key.inner()) + size(&**value)).sum()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.option().map_or(0, size)
    } else {
        value.downcast_ref::<CelBytes>().map_or(0, |bytes| bytes.inner().len())
    };
    VALUE_COST + content
}

/// A constant that the compiler has put among the arguments.
fn constant(argument: &dyn Val) -> usize {
    argument.downcast_ref::<CelInt>().map_or(0, |number| *number.inner() as usize)
}

fn operand<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    charge(size(&*arguments[0]))?;
    Ok(arguments.swap_remove(0))
}

fn factor<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let own = size(&*arguments[0]);
    let [call, position, divisor] = [1, 2, 3].map(|at| constant(&*arguments[at]));
    let other = METER.with_borrow_mut(|Meter { factors, .. }| {
        factors.resize(factors.len().max(call + 1), [0; POSITIONS]);
        factors[call][position] = 0;
        let other = factors[call].into_iter().max();
        factors[call][position] = own;
        other.unwrap_or_default()
    });
    charge(own.saturating_add(own.saturating_mul(other) / divisor))?;
    Ok(arguments.swap_remove(0))
}

fn key<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let number = arguments[0].downcast_ref::<CelDouble>().map(|number| *number.inner());
    if number.is_some_and(|number| f64::from(number as i32) != number) {
        let (got, want) = ("a fraction or a huge number".into(), "an index".into());
        return Err(ExecutionError::UnexpectedType { got, want });
    }
    Ok(arguments.swap_remove(0))
}

fn range<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let nodes = constant(&*arguments[1]);
    let range = arguments.swap_remove(0);
    let rounds = range.as_sizer().map_or(0, |sizer| *sizer.size().inner() as usize);
    charge(size(&*range) + rounds * nodes * VALUE_COST)?;
    let Some(map) = range.downcast_ref::<CelMap>() else { return Ok(range) };
    let mut keys: Vec<_> = map.inner().keys().collect();
    keys.sort();
    let keys: Vec<_> = keys.into_iter().map(|key| key.inner().clone_as_boxed()).collect();
    Ok(CowVal::owned(OrderedMap { keys: keys.into(), map: range.into_owned() }))
}

/// A map that a loop goes through in the order of its keys. The interpreter's own order is random,
/// and would make both results and costs differ from one evaluation to the next.
#[derive(Clone, Debug)]
struct OrderedMap<'v> {
    keys: CelList<'v>,
    map: Box<dyn Val + 'v>,
}

impl Val for OrderedMap<'_> {
    fn get_type(&self) -> &Type {
        self.map.get_type()
    }

    fn cel_type() -> &'static Type {
        static MAP: Type = MAP_TYPE;
        &MAP
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        self.keys.as_iterable()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        self.map.as_indexer()
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }
}
