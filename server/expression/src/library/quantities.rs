//! Kubernetes' functions on quantities.

use std::any::Any;

use cel::{
    DeclarationError, Env, ExecutionError, add_member_overload, add_overload,
    common::{
        types::{CelBool, CelDouble, CelInt, CelString, Kind, Type},
        value::{StaticVal, Val},
    },
};

use crate::Quantity;

static TYPE: Type = Type::simple_type(Kind::Opaque, "kubernetes.Quantity");

type Outcome<T> = Result<T, ExecutionError>;

pub fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_type(TYPE.to_owned())?;
    add_overload!(env, fn quantity: (CelString) -> Result<Quantity>)?;
    add_overload!(env, fn is_quantity: (CelString) -> CelBool)?;
    add_member_overload!(env, fn is_integer: (Quantity) -> CelBool)?;
    add_member_overload!(env, fn as_integer: (Quantity) -> Result<CelInt>)?;
    add_member_overload!(env, fn as_approximate_float: (Quantity) -> CelDouble)?;
    add_overload!(env, fn sign: (Quantity) -> CelInt)?;
    add_member_overload!(env, fn sign: (Quantity) -> CelInt)?;
    add_member_overload!(env, fn compare_to: (Quantity, Quantity) -> CelInt)?;
    add_member_overload!(env, fn is_less_than: (Quantity, Quantity) -> CelBool)?;
    add_member_overload!(env, fn is_greater_than: (Quantity, Quantity) -> CelBool)?;
    add_member_overload!(env, fn add: (Quantity, Quantity) -> Result<Quantity>)?;
    add_member_overload!(env, fn add_int: (Quantity, CelInt) -> Result<Quantity>, name = "add")?;
    add_member_overload!(env, fn sub: (Quantity, Quantity) -> Result<Quantity>)?;
    add_member_overload!(env, fn sub_int: (Quantity, CelInt) -> Result<Quantity>, name = "sub")
}

fn or_refuse<T>(function: &str, result: Option<T>) -> Outcome<T> {
    result.ok_or_else(|| ExecutionError::function_error(function, "there is no such quantity"))
}

fn quantity(text: &CelString<'_>) -> Outcome<Quantity> {
    or_refuse("quantity", Quantity::parse(text))
}

fn is_quantity(text: &CelString<'_>) -> CelBool {
    Quantity::parse(text).is_some().into()
}

fn is_integer(quantity: &Quantity) -> CelBool {
    quantity.as_integer().is_some().into()
}

fn as_integer(quantity: &Quantity) -> Outcome<CelInt> {
    or_refuse("asInteger", quantity.as_integer().map(CelInt::from))
}

fn as_approximate_float(quantity: &Quantity) -> CelDouble {
    quantity.as_float().into()
}

fn sign(quantity: &Quantity) -> CelInt {
    compare_to(quantity, &Quantity::of_integer(0))
}

fn compare_to(a: &Quantity, b: &Quantity) -> CelInt {
    (a.cmp(b) as i64).into()
}

fn is_less_than(a: &Quantity, b: &Quantity) -> CelBool {
    (a < b).into()
}

fn is_greater_than(a: &Quantity, b: &Quantity) -> CelBool {
    (a > b).into()
}

fn add(a: &Quantity, b: &Quantity) -> Outcome<Quantity> {
    or_refuse("add", a.checked_add(*b))
}

fn add_int(a: &Quantity, b: &CelInt) -> Outcome<Quantity> {
    add(a, &Quantity::of_integer(*b.inner()))
}

fn sub(a: &Quantity, b: &Quantity) -> Outcome<Quantity> {
    or_refuse("sub", a.checked_sub(*b))
}

fn sub_int(a: &Quantity, b: &CelInt) -> Outcome<Quantity> {
    sub(a, &Quantity::of_integer(*b.inner()))
}

impl Val for Quantity {
    fn get_type(&self) -> &Type {
        &TYPE
    }

    fn cel_type() -> &'static Type {
        &TYPE
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(*self)
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for Quantity {}
