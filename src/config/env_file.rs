//! Files of `NAME=value` lines. Pure.
//!
//! dotenvy would expand `$word`, and would look variables up in procman's own environment alone.

use super::expand::{self, Failure};
use super::findings::{Fault, fault};
use std::ops::Range;

#[derive(Debug, Default)]
pub struct Parsed {
    pub entries: Vec<Entry>,
    pub mistakes: Vec<(Range<usize>, Fault)>,
}

#[derive(Debug)]
pub struct Entry {
    pub name: String,
    /// Unquoted but not yet expanded.
    pub value: String,
    /// Its first line.
    pub span: Range<usize>,
}

const BLANKS: [char; 2] = [' ', '\t'];

pub fn parse(text: &str) -> Parsed {
    let mut parsed = Parsed::default();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let line = first_line(rest);
        let span = start..start + line.trim_end().len();
        let mut next = &rest[line.len()..];
        if !line.starts_with('#') {
            match entry(rest, &mut next) {
                Ok((name, value)) => parsed.entries.push(Entry { name: name.into(), value, span }),
                Err(fault) => parsed.mistakes.push((span, fault)),
            }
        }
        rest = next.trim_start();
    }
    parsed
}

/// Cuts `[export] NAME=` from the start of `text`.
pub fn split_assignment(text: &str) -> Option<(&str, &str)> {
    let (left, _) = first_line(text).split_once('=')?;
    let name = left.trim();
    let name = name.strip_prefix("export").filter(|rest| rest.starts_with(BLANKS)).map_or(name, str::trim);
    let valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    valid.then(|| (name, &text[left.len() + 1..]))
}

fn first_line(text: &str) -> &str {
    text.split(['\n', '\r']).next().unwrap_or_default()
}

/// Moves `next` on when the value takes more than one line.
fn entry<'t>(text: &'t str, next: &mut &'t str) -> Result<(&'t str, String), Fault> {
    let (name, raw) = split_assignment(text)
        .ok_or_else(|| fault("this line is not `NAME=value`", "write it that way, or start it with `#`"))?;
    let unpadded = raw.trim_start_matches(BLANKS);
    let value = match unpadded.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let unclosed = || fault(format!("the quote in `{name}` is never closed"), format!("end it with {quote}"));
            // What follows an unclosed quote cannot be told from the value.
            *next = "";
            let (value, after) = quoted(&unpadded[1..], quote).ok_or_else(unclosed)?;
            let trailing = first_line(after);
            *next = &after[trailing.len()..];
            if !without_comment(trailing).is_empty() && !trailing.starts_with('#') {
                let fix = "put the whole value in one pair of quotes; inside double quotes, write `\\\"` for a quote";
                return Err(fault(format!("text follows the closing quote of `{name}`"), fix));
            }
            value
        }
        _ => without_comment(first_line(raw)).into(),
    };
    match expand::expand(&value, &|_, _| Ok(Some(String::new()))) {
        Err(Failure::Invalid(fault)) => Err(fault),
        _ => Ok((name, value)),
    }
}

/// `#` starts a comment only after a blank, so that URLs and colours stay whole.
fn without_comment(line: &str) -> &str {
    let comment = line.match_indices('#').find(|&(at, _)| line[..at].ends_with(BLANKS));
    line[..comment.map_or(line.len(), |(at, _)| at)].trim()
}

/// The value up to the closing `quote`, and the text after that.
fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '\'' if quote == '\'' => return Some((expand::escape(&value), chars.as_str())),
            '"' if quote == '"' => return Some((value, chars.as_str())),
            '\r' if chars.as_str().starts_with('\n') => {}
            '\\' if quote == '"' => match chars.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                't' => value.push('\t'),
                '$' if chars.as_str().starts_with('{') => value.push_str("$$"),
                escaped @ ('"' | '\\' | '$' | '`') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
}
