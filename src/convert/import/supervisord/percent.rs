//! `%(name)s`. What is known only when the app starts is left as a variable's name between two NULs.

use crate::config::{MAX_BYTES, escape, is_variable_name};
use crate::convert::import::draft::Toml;
use crate::convert::import::refusal::{Result, Spot, quoted};
use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

pub const INSTANCE: &str = "PROCMAN_INSTANCE";
const MAX_WIDTH: usize = 1000;

#[derive(Clone, Default)]
pub struct Scope {
    names: Vec<(&'static str, String)>,
    /// Those of `[supervisord]`, which `ENV_NAME` sees before the process's own.
    variables: Rc<HashMap<String, String>>,
    /// `process_num` was padded while it stood for any instance, which `${…}` cannot do.
    pub lost_padding: Cell<bool>,
}

pub fn variable(name: &str) -> String {
    format!("\0{name}\0")
}

/// Each piece of literal text, with the variable that follows it.
pub fn pieces(marked: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let mut parts = marked.split('\0');
    std::iter::from_fn(move || Some((parts.next()?, parts.next())))
}

pub fn template(marked: &str) -> Toml {
    let piece = |(literal, name): (&str, Option<&str>)| match (name, literal.trim_end_matches('$')) {
        // Directly before `${`, a `$` would escape it. As the default of an unset variable it does not.
        (Some(name), head) if head.len() < literal.len() => {
            format!("{}${{PROCMAN_UNSET:-{}}}${{{name}}}", escape(head), &literal[head.len()..])
        }
        (Some(name), _) => format!("{}${{{name}}}", escape(literal)),
        (None, _) => escape(literal),
    };
    Toml::verbatim(&pieces(marked).map(piece).collect::<String>())
}

impl Scope {
    pub fn new(here: &str) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        Self::default().with("here", here).with("host_node_name", host.trim())
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.names.push((name, value.into()));
        self
    }

    pub fn with_variables(self, variables: &[(String, String)]) -> Self {
        Self { variables: Rc::new(variables.iter().cloned().collect()), ..self }
    }

    pub fn expand(&self, text: &str, spot: &Spot) -> Result<String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('%') {
            expanded += before;
            let Some(reference) = after.strip_prefix('(') else {
                // supervisord refuses a lone `%`, but only one thing can be meant.
                expanded.push('%');
                rest = after.trim_prefix('%');
                continue;
            };
            let malformed =
                || spot.refusal("a `%(` does not end in `)s` or `)d`", "complete it; a literal `%` is `%%`");
            let (name, after) = reference.split_once(')').ok_or_else(malformed)?;
            let (spec, after) =
                after.split_at(after.find(|c: char| c != '-' && !c.is_ascii_digit()).ok_or_else(malformed)?);
            rest = after.strip_prefix(['s', 'd', 'i']).ok_or_else(malformed)?;
            expanded += &self.pad(self.value(name, spot)?, spec, !after.starts_with('s'));
            if expanded.len() as u64 > MAX_BYTES {
                return spot.refuse("this value grows past the limit of 16 MB", "refer to fewer or shorter variables");
            }
        }
        Ok(expanded + rest)
    }

    /// With the variables that `import` itself has, for a value that cannot wait.
    pub fn expand_now(&self, text: &str, spot: &Spot) -> Result<String> {
        let value = |name: &str| {
            let cause = format!("this needs the variable {}, which is not set", quoted(name));
            std::env::var(name).map_err(|_| spot.refusal(cause, "set it for `procman import`"))
        };
        let piece =
            |(literal, name): (&str, Option<&str>)| Ok(literal.to_owned() + &name.map_or(Ok(String::new()), value)?);
        pieces(&self.expand(text, spot)?).map(piece).collect()
    }

    fn value(&self, name: &str, spot: &Spot) -> Result<String> {
        if let Some(name) = name.strip_prefix("ENV_").filter(|name| is_variable_name(name)) {
            return Ok(self.variables.get(name).cloned().unwrap_or_else(|| variable(name)));
        }
        self.names.iter().rfind(|(known, _)| *known == name).map(|(_, value)| value.clone()).ok_or_else(|| {
            let names = BTreeSet::from_iter(self.names.iter().map(|(name, _)| *name));
            let cause = format!("supervisord has no {} here", quoted(&format!("%({name})")));
            spot.refusal(cause, format!("use {} or ENV_NAME; a literal `%` is `%%`", Vec::from_iter(names).join(", ")))
        })
    }

    fn pad(&self, value: String, spec: &str, is_number: bool) -> String {
        let width = spec.trim_start_matches('-').parse().unwrap_or(0).min(MAX_WIDTH);
        if value.contains('\0') {
            self.lost_padding.set(self.lost_padding.get() || width > 1);
            value
        } else if spec.starts_with('-') {
            format!("{value:<width$}")
        } else if spec.starts_with('0') && is_number {
            format!("{value:0>width$}")
        } else {
            format!("{value:>width$}")
        }
    }
}
