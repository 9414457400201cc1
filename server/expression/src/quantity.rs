//! Kubernetes' quantities, such as `500m` and `1.5Gi`.

use std::fmt;

const NANOS: i128 = 1_000_000_000;

/// A quantity in billionths. As in Kubernetes, a finer one is rounded away from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

impl Quantity {
    pub const MIN: Self = Self(i128::MIN);
    pub const MAX: Self = Self(i128::MAX);

    /// Returns `None` if `text` is no quantity, or is beyond about 10^29.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = unsigned.strip_suffix(suffix)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        let (binary, decimal) = powers(suffix)?;
        let scaled = digits.checked_mul(1 << binary)?;
        let exponent = i64::from(decimal) + 9 - fraction.len() as i64;
        let power = u32::try_from(exponent.abs()).ok().and_then(|power| 10_i128.checked_pow(power));
        let nanos = match power {
            _ if scaled == 0 => 0,
            _ if exponent >= 0 => scaled.checked_mul(power?)?,
            Some(power) => (scaled - 1) / power + 1,
            None => 1,
        };
        Some(Self(if text.starts_with('-') { -nanos } else { nanos }))
    }

    pub(crate) fn of_integer(number: i64) -> Self {
        Self(i128::from(number) * NANOS)
    }

    pub(crate) fn as_integer(self) -> Option<i64> {
        (self.0 % NANOS == 0).then(|| (self.0 / NANOS).try_into().ok())?
    }

    pub(crate) fn as_float(self) -> f64 {
        self.0 as f64 / NANOS as f64
    }

    pub(crate) fn checked_add(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0).map(Self)
    }

    pub(crate) fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }
}

/// The powers of two and of ten that a suffix stands for.
fn powers(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(at) = BINARY.iter().position(|known| *known == suffix) {
        return Some((10 * at as u32, 0));
    }
    match DECIMAL.iter().position(|known| *known == suffix) {
        Some(at) => Some((0, 3 * at as i32 - 9)),
        None => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

/// A decimal number with no suffix, so that equal quantities are equal text.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let fraction = format!(".{:09}", (self.0 % NANOS).abs());
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        write!(f, "{sign}{}{fraction}", (self.0 / NANOS).abs())
    }
}
