//! One program's settings. Reading a key takes it out, so that what is left at the end was not carried over.

use super::data::{Node, Value};
use super::refusal::{Result, Spot, quoted};
use crate::plan::Signal;
use std::collections::HashSet;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Settings {
    members: Vec<(String, Node)>,
    pub spot: Spot,
    notes: Vec<String>,
}

/// A kind of value: how to read it, and what to call it when that fails.
pub struct Type<T>(pub fn(&str) -> Option<T>, pub &'static str);

pub const TEXT: Type<String> = Type(|text| Some(text.into()), "a string");
pub const COUNT: Type<u32> = Type(|text| text.trim().parse().ok(), "a whole number");
pub const SIGNAL: Type<Signal> = Type(|text| text.parse().ok(), "a signal's name, such as TERM");
pub const FLAG: Type<bool> = Type(flag, "true or false");
pub const MILLISECONDS: Type<Duration> = Type(milliseconds, "a number of milliseconds");

pub fn flag(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn milliseconds(text: &str) -> Option<Duration> {
    let bare = text.trim().parse::<f64>().ok().filter(|count| (0.0..1e12).contains(count));
    bare.map(|count| Duration::from_millis(count as u64)).or_else(|| humantime::parse_duration(text).ok())
}

/// To both pm2 and supervisord, `M` and `MB` are powers of 1024.
pub fn binary_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let text = text.trim_end_matches(['B', 'I']);
    let suffix = if text.ends_with(char::is_alphabetic) { "iB" } else { "B" };
    format!("{text}{suffix}").parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64())
}

impl Settings {
    /// Of a repeated key the last counts, as in all these tools.
    pub fn new(mut members: Vec<(String, Node)>, spot: Spot) -> Self {
        let (mut seen, mut notes) = (HashSet::new(), Vec::new());
        members.reverse();
        members.retain(|(key, node)| {
            let is_last = seen.insert(key.clone());
            if !is_last {
                notes.push(format!("{} is overridden by a later one", shown(key, node)));
            }
            is_last
        });
        members.reverse();
        Self { members, spot, notes }
    }

    pub fn of(node: &Node, what: &str) -> Result<Self> {
        match &node.value {
            Value::Table(members) => Ok(Self::new(members.clone(), node.spot.clone())),
            _ => node.spot.refuse(format!("{what} is not an object"), "write it as keys with values"),
        }
    }

    pub fn has(&self, names: &str) -> bool {
        self.position(names).is_some()
    }

    /// Returns the keys that it took.
    pub fn take_all(&mut self, is_wanted: fn(&str) -> bool) -> Vec<String> {
        self.members.extract_if(.., |(key, _)| is_wanted(key)).map(|(key, _)| key).collect()
    }

    fn position(&self, names: &str) -> Option<usize> {
        names.split(' ').find_map(|name| self.members.iter().rposition(|(key, _)| key.eq_ignore_ascii_case(name)))
    }

    /// `names` is a key and its aliases, between spaces. Null and the empty string count as unset.
    pub fn take(&mut self, names: &str) -> Option<(String, Node)> {
        let (key, node) = self.members.remove(self.position(names)?);
        (!node.is_null() && node.text().is_none_or(|text| !text.is_empty())).then_some((key, node))
    }

    pub fn get<T>(&mut self, names: &str, kind: Type<T>) -> Result<Option<T>> {
        self.take(names).map(|(key, node)| kind.read(&key, &node)).transpose()
    }

    /// `split` makes a list of a single value.
    pub fn list(&mut self, names: &str, split: fn(&str) -> Vec<String>) -> Result<Vec<String>> {
        let Some((key, node)) = self.take(names) else { return Ok(Vec::new()) };
        match node.text() {
            Some(text) => Ok(split(&text)),
            None => node.items().iter().map(|item| TEXT.read(&key, item)).collect(),
        }
    }

    /// The entries that count, and notes about the repeats.
    pub fn into_parts(self) -> (Vec<(String, Node)>, Vec<String>) {
        (self.members, self.notes)
    }

    /// A note for all that nobody took. `advice` may say what to do about a key.
    pub fn leftovers(self, advice: fn(&str) -> Option<&'static str>) -> impl Iterator<Item = String> {
        self.notes.into_iter().chain(self.members.into_iter().map(move |(key, node)| {
            let advice = advice(&key).map_or_default(|advice| format!(": {advice}"));
            format!("{} is not carried over{advice}", shown(&key, &node))
        }))
    }
}

impl<T> Type<T> {
    pub fn read(&self, key: &str, node: &Node) -> Result<T> {
        node.text().and_then(|text| self.0(&text)).ok_or_else(|| {
            let cause = format!("{} cannot be {}", quoted(key), quoted(&node.spelled()));
            node.spot.refusal(cause, format!("write {}", self.1))
        })
    }
}

fn shown(key: &str, node: &Node) -> String {
    quoted(&format!("{key} = {}", node.spelled()))
}
