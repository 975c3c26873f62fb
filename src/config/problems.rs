//! What was wrong with a load, ready to show. Nothing here holds a variable's value.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde::Serialize;
use std::ops::Range;

/// In the order of the files and their lines.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Problems(pub(super) Vec<Problem>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub severity: Severity,
    pub file: String,
    /// Missing when the problem is with the file as a whole.
    #[serde(flatten)]
    pub excerpt: Option<Excerpt>,
    pub message: String,
    pub fix: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Excerpt {
    /// From 1.
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    /// The line, masked, and cut down if it is very long.
    pub source: String,
    #[serde(skip)]
    pub(super) underline: Range<usize>,
}

impl Problems {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter()
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.iter().filter(|problem| problem.severity == severity).count()
    }

    /// Every problem with its source line, a blank line between them and no newline at the end.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        self.iter().map(|problem| renderer.render(&[problem.group()])).collect::<Vec<_>>().join("\n\n")
    }

    /// The first of the worst problems, on one line.
    pub fn summary(&self) -> String {
        let Some(first) = self.iter().min_by_key(|problem| problem.severity) else { return String::new() };
        let position = first.excerpt.as_ref().map_or_default(|at| format!(":{}:{}", at.line, at.column));
        let more = match self.count(first.severity) - 1 {
            0 => String::new(),
            others => format!(" (and {others} more)"),
        };
        format!("{}{position}: {}{more}", first.file, first.message)
    }
}

impl Problem {
    fn group(&self) -> Group<'_> {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let title = level.primary_title(&self.message);
        let origin = Origin::path(&self.file);
        let group = match &self.excerpt {
            Some(at) => {
                let underline = AnnotationKind::Primary.span(at.underline.clone());
                let snippet = Snippet::source(&at.source).line_start(at.line).annotation(underline);
                // The renderer counts columns in what it is given, which may be cut or masked.
                if at.source[..at.underline.start].chars().count() + 1 == at.column {
                    title.element(snippet.path(&self.file))
                } else {
                    title.element(origin.line(at.line).char_column(at.column)).element(snippet)
                }
            }
            None => title.element(origin),
        };
        group.element(Level::HELP.message(&self.fix))
    }
}
