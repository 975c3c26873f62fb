//! `${NAME}` and `${NAME:-default}`. Pure.

use super::findings::{Fault, fault};
use std::borrow::Cow;

/// The kernel's limit on one argument or variable. It also stops values that double at each step.
const MAX_BYTES: usize = 128 * 1024;
const MAX_NESTING: usize = 8;

#[derive(Debug, PartialEq)]
pub enum Failure {
    Invalid(Fault),
    Unset(String),
    /// A value cannot be known, for a reason that is reported elsewhere.
    Unknown,
}

/// Gives a variable's value, or `None` if it is unset. It is told whether a default stands ready.
pub type Lookup<'a> = dyn Fn(&str, bool) -> Result<Option<String>, Failure> + 'a;

pub fn expand<'t>(text: &'t str, lookup: &Lookup) -> Result<Cow<'t, str>, Failure> {
    refuse_nul(text).map_err(Failure::Invalid)?;
    let expanded = if text.contains("${") { expand_nested(text, lookup, 0)?.into() } else { Cow::from(text) };
    refuse_oversize(&expanded)?;
    Ok(expanded)
}

/// The text that expands to `literal`.
pub fn escape(literal: &str) -> String {
    literal.replace("${", "$${")
}

pub fn refuse_nul(text: &str) -> Result<(), Fault> {
    if text.contains('\0') {
        return Err(fault(
            "this value holds a NUL character",
            "remove it: no argument, path or variable can carry one",
        ));
    }
    Ok(())
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn expand_nested(mut rest: &str, lookup: &Lookup, depth: usize) -> Result<String, Failure> {
    if depth > MAX_NESTING {
        return Err(invalid("defaults are nested too deeply", "move the inner part into a variable of its own"));
    }
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let end = closing_brace(after).ok_or_else(|| malformed("a `${` is never closed"))?;
        let (name, default) = after[..end].split_once(":-").map_or((&after[..end], None), |(n, d)| (n, Some(d)));
        if !is_name(name) {
            return Err(malformed("a `${` is not followed by a variable's name and `}` or `:-`"));
        }
        expanded += &match (lookup(name, default.is_some())?, default) {
            (Some(value), _) if !value.is_empty() => value,
            (_, Some(default)) => expand_nested(default, lookup, depth + 1)?,
            (value, None) => value.ok_or_else(|| Failure::Unset(name.into()))?,
        };
        refuse_oversize(&expanded)?;
        rest = &after[end + 1..];
    }
    Ok(expanded + rest)
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}

fn refuse_oversize(text: &str) -> Result<(), Failure> {
    if text.len() >= MAX_BYTES {
        return Err(invalid("this value is too long to pass to a program", "keep it under 128 KiB, or use a file"));
    }
    Ok(())
}

fn malformed(cause: &str) -> Failure {
    invalid(cause, "write `${NAME}` or `${NAME:-default}`; for a literal `${`, write `$${`")
}

fn invalid(cause: &str, fix: &str) -> Failure {
    Failure::Invalid(fault(cause, fix))
}
