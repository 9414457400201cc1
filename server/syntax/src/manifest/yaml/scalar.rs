//! What a scalar means to kubectl, which reads YAML 1.1.

use base64::{Engine, prelude::BASE64_STANDARD};
use granit_parser::{ScalarStyle, Tag};

use crate::manifest::json::quote;

pub fn to_json(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<String, &'static str> {
    let Some(tag) = tag else {
        return if style == ScalarStyle::Plain { plain(text) } else { Ok(quote(text)) };
    };
    match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("null" | "bool" | "int" | "float") => plain(text),
        Some("binary") => {
            let encoded: String = text.split_whitespace().collect();
            let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| "the value is not base64")?;
            Ok(quote(&String::from_utf8_lossy(&bytes)))
        }
        _ => Ok(quote(text)),
    }
}

fn plain(text: &str) -> Result<String, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => "null".into(),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            "true".into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            "false".into()
        }
        ".nan" | ".NaN" | ".NAN" => return Err("JSON has no such number; quote it"),
        _ if matches!(split_sign(text).1, ".inf" | ".Inf" | ".INF") => {
            return Err("JSON has no such number; quote it");
        }
        _ => number(text).unwrap_or_else(|| quote(text)),
    })
}

fn number(text: &str) -> Option<String> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    integer(&text).or_else(|| float(&text))
}

fn integer(text: &str) -> Option<String> {
    let (sign, digits) = split_sign(text);
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if digits.starts_with('0') => (8, digits),
        _ => (10, digits),
    };
    if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
        return None;
    }
    if radix == 10 {
        // kubectl would round one that needs more than 64 bits.
        return Some(format!("{sign}{digits}"));
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    Some(if magnitude == 0 { "0".into() } else { format!("{sign}{magnitude}") })
}

/// As Go writes it: with no fraction if it is whole, and an exponent only at the extremes.
fn float(text: &str) -> Option<String> {
    let value = text.parse::<f64>().ok().filter(|value| value.is_finite())?;
    let is_moderate = value == 0.0 || (1e-6..1e21).contains(&value.abs());
    Some(if is_moderate { value.to_string() } else { format!("{value:e}") })
}

/// The sign as JSON writes it, and the rest.
fn split_sign(text: &str) -> (&str, &str) {
    match text.strip_prefix('-') {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    }
}
