//! Why a file cannot be imported, and where.

use crate::config::{Fault, fault};
use crate::plan::text::inert;
use std::fmt;
use std::path::Path;
use std::rc::Rc;

pub type Result<T> = std::result::Result<T, Refusal>;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Spot {
    #[default]
    Whole,
    Line(Rc<Path>, usize),
    /// The nth value of a JSON or YAML file. Its line is worked out only for an error.
    Node(usize),
}

#[derive(Debug)]
pub struct Refusal {
    file: Option<Rc<Path>>,
    line: Option<usize>,
    node: Option<usize>,
    fault: Fault,
}

impl Spot {
    pub fn line(file: &Path, line: usize) -> Self {
        Self::Line(file.into(), line)
    }

    pub fn refusal(&self, cause: impl Into<String>, fix: impl Into<String>) -> Refusal {
        let (file, line, node) = match self {
            Self::Whole => (None, None, None),
            Self::Line(file, line) => (Some(file.clone()), Some(*line), None),
            Self::Node(node) => (None, None, Some(*node)),
        };
        Refusal { file, line, node, fault: fault(cause, fix) }
    }

    pub fn refuse<T>(&self, cause: impl Into<String>, fix: impl Into<String>) -> Result<T> {
        Err(self.refusal(cause, fix))
    }
}

impl Refusal {
    /// Unless it names a file already.
    pub(super) fn in_file(self, file: &Path) -> Self {
        Self { file: self.file.or_else(|| Some(file.into())), ..self }
    }

    pub(super) fn with_line(self, line_of: impl FnOnce(usize) -> Option<usize>) -> Self {
        Self { line: self.line.or_else(|| line_of(self.node?)), ..self }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let file = self.file.as_deref().map_or_default(|file| inert(&file.to_string_lossy()));
        let line = self.line.map_or_default(|line| format!(":{line}"));
        write!(f, "{file}{line}: {}\n  help: {}", inert(&self.fault.cause), inert(&self.fault.fix))
    }
}

/// The user's text in a message, in backticks and of bounded length.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}
