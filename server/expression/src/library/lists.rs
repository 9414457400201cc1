//! Kubernetes' functions on lists.

use std::cmp::Ordering;

use cel::{
    DeclarationError, Env, ExecutionError,
    common::{
        types::{CelBool, CelInt, CelList, DYN_TYPE, Kind, LIST_TYPE},
        value::{CowVal, Val},
    },
};

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_member_overload("isSorted", "list.isSorted", LIST_TYPE, vec![], is_sorted)?;
    env.add_member_overload("sum", "list.sum", LIST_TYPE, vec![], sum)?;
    env.add_member_overload("min", "list.min", LIST_TYPE, vec![], |list| {
        extreme("min", &list, Ordering::Less)
    })?;
    env.add_member_overload("max", "list.max", LIST_TYPE, vec![], |list| {
        extreme("max", &list, Ordering::Greater)
    })?;
    env.add_member_overload("indexOf", "list.indexOf", LIST_TYPE, vec![DYN_TYPE], |arguments| {
        Ok(index(items(&arguments).iter().position(|item| item.equals(&*arguments[1]))))
    })?;
    env.add_member_overload(
        "lastIndexOf",
        "list.lastIndexOf",
        LIST_TYPE,
        vec![DYN_TYPE],
        |arguments| {
            Ok(index(items(&arguments).iter().rposition(|item| item.equals(&*arguments[1]))))
        },
    )
}

/// The items of the list that a function was called on.
fn items<'a, 'v>(arguments: &'a Arguments<'_, 'v>) -> &'a [Box<dyn Val + 'v>] {
    arguments[0].downcast_ref::<CelList>().map_or(&[], CelList::inner)
}

fn refusal(function: &str) -> ExecutionError {
    ExecutionError::function_error(function, "the list does not suit it")
}

fn compare(function: &str, a: &dyn Val, b: &dyn Val) -> Result<Ordering, ExecutionError> {
    a.as_comparer().ok_or_else(|| refusal(function))?.compare(b)
}

fn index<'b, 'v>(position: Option<usize>) -> CowVal<'b, 'v> {
    CowVal::owned(CelInt::from(position.map_or(-1, |position| position as i64)))
}

fn is_sorted<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let mut sorted = true;
    for pair in items(&arguments).windows(2) {
        sorted &= compare("isSorted", &*pair[0], &*pair[1])?.is_le();
    }
    Ok(CowVal::owned(CelBool::from(sorted)))
}

fn sum<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let Some((first, rest)) = items(&arguments).split_first() else {
        return Ok(CowVal::owned(CelInt::from(0)));
    };
    if !matches!(first.get_type().kind(), Kind::Int | Kind::UInt | Kind::Double | Kind::Duration) {
        return Err(refusal("sum"));
    }
    let mut sum = first.clone();
    for item in rest {
        let next = sum.as_adder().ok_or_else(|| refusal("sum"))?.add(&**item)?.into_owned();
        sum = next;
    }
    Ok(sum.into())
}

/// The item that is on `side` of all others.
fn extreme<'b, 'v>(
    function: &str,
    arguments: &Arguments<'b, 'v>,
    side: Ordering,
) -> Outcome<'b, 'v> {
    let mut best = items(arguments).first().ok_or_else(|| refusal(function))?;
    for item in items(arguments) {
        if compare(function, &**item, &**best)? == side {
            best = item;
        }
    }
    Ok(best.clone().into())
}
