//! Changes to the text of a valid file. Only the lines that a change is about are rewritten, because
//! printing a parsed document again would regroup its dotted keys and even out its line endings.

use std::ops::Range;
use toml_edit::{DocumentMut, Item, Key, TableLike, Value};
use toml_parser::lexer::TokenKind;

/// A header, or a key with its value, to the end of its last line.
struct Statement {
    span: Range<usize>,
    /// From the root of the file.
    path: Vec<String>,
    /// How much of `path` the header spells.
    table_depth: usize,
}

impl Statement {
    fn is_header(&self) -> bool {
        self.table_depth == self.path.len()
    }

    fn is_within(&self, path: &[&str]) -> bool {
        self.path.len() >= path.len() && self.agrees_with(path)
    }

    /// Whether `path` names its value, or would be inside it.
    fn holds(&self, path: &[&str]) -> bool {
        !self.is_header() && self.path.len() <= path.len() && self.agrees_with(path)
    }

    fn agrees_with(&self, path: &[&str]) -> bool {
        self.path.iter().zip(path).all(|(own, other)| own == other)
    }

    /// Calls `change` on the table at `path`, which is this statement's own or is inline in it.
    fn change(&self, text: &mut String, path: &[&str], change: impl FnOnce(&mut dyn TableLike)) {
        let old = text[self.span.clone()].trim_end_matches(['\r', '\n']);
        let Ok(mut document) = old.parse::<DocumentMut>() else { return };
        let inner = path[self.table_depth..].iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(key));
        inner.and_then(Item::as_table_like_mut).map(change);
        let new = document.to_string().replace("\r\n", "\n").trim_end_matches('\n').replace('\n', line_ending(text));
        text.replace_range(self.span.start..self.span.start + old.len(), &new);
    }
}

fn statements(text: &str) -> Vec<Statement> {
    let keys = |text: &str| Vec::from_iter(Key::parse(text).into_iter().flatten().map(|key| key.get().to_owned()));
    let (mut all, mut table, mut path) = (Vec::new(), Vec::new(), None);
    let (mut start, mut depth) = (0, 0);
    for token in toml_parser::Source::new(text).lex() {
        let before = &text[start..token.span().start()];
        match token.kind() {
            TokenKind::Equals if path.is_none() => path = Some([table.clone(), keys(before)].concat()),
            TokenKind::RightSquareBracket if path.is_none() => {
                table = keys(before.trim_start().trim_start_matches('['));
                (path, depth) = (Some(table.clone()), depth - 1);
            }
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => depth += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => depth -= 1,
            TokenKind::Newline | TokenKind::Eof if depth == 0 => {
                let span = start..token.span().end();
                start = span.end;
                all.extend(path.take().map(|path| Statement { span, path, table_depth: table.len() }));
            }
            _ => {}
        }
    }
    all
}

/// Whether the file gives anything at `path`.
pub fn has(text: &str, path: &[&str]) -> bool {
    let document = text.parse::<DocumentMut>();
    document.is_ok_and(|document| path.iter().try_fold(document.as_item(), |item, key| item.get(key)).is_some())
}

/// Sets a key of an app that the file has. The spacing and the comment around an old value stay.
pub fn set(text: &mut String, app: &str, key: &str, value: Value) {
    let (all, path) = (statements(text), ["apps", app, key]);
    if let Some(holder) = all.iter().find(|statement| statement.holds(&path)) {
        return holder.change(text, &path[..2], |table| put(table, key, value));
    }
    match all.iter().rfind(|statement| statement.is_within(&path[..2]) && statement.table_depth <= 2) {
        Some(last) => {
            let old = &text[last.span.clone()];
            let indent = &old[..old.len() - old.trim_start().len()];
            let ending = line_ending(text);
            let gap = if old.ends_with('\n') { "" } else { ending };
            let line = format!("{gap}{indent}{} = {value}{ending}", path[last.table_depth..].join("."));
            text.insert_str(last.span.end, &line);
        }
        // It has only tables such as `[apps.web.env]`.
        None => add(text, app, vec![(key, value)]),
    }
}

/// Adds an app after all that is there.
pub fn add(text: &mut String, app: &str, keys: Vec<(&str, Value)>) {
    if let Some(holder) = statements(text).iter().find(|statement| statement.holds(&["apps"])) {
        return holder.change(text, &["apps"], |apps| put(apps, app, Value::from_iter(keys)));
    }
    let ending = line_ending(text);
    if text.trim().is_empty() {
        text.clear();
    }
    while !text.is_empty() && !text.ends_with(&ending.repeat(2)) {
        *text += ending;
    }
    *text += &format!("[apps.{}]{ending}", Key::new(app));
    text.extend(keys.iter().map(|(key, value)| format!("{key} = {value}{ending}")));
}

/// The comments directly above an app's lines go with them, but for those that open the file.
pub fn remove(text: &mut String, apps: &[String]) {
    let all = statements(text);
    for (place, statement) in all.iter().enumerate().rev() {
        if apps.iter().any(|app| statement.is_within(&["apps", app])) {
            let floor = place.checked_sub(1).map_or(0, |previous| all[previous].span.end);
            let above = text[floor..statement.span.start].split_inclusive('\n').rev();
            let comments: usize = above.take_while(|line| !line.trim().is_empty()).map(str::len).sum();
            let start = Some(statement.span.start - comments).filter(|&start| start > 0);
            cut(text, floor, start.unwrap_or(statement.span.start)..statement.span.end);
        } else if statement.holds(&["apps"]) {
            statement.change(text, &["apps"], |table| apps.iter().for_each(|app| drop(table.remove(app))));
        }
    }
    // An included file of no bytes would look half saved.
    if text.is_empty() && !all.is_empty() {
        text.push('\n');
    }
}

/// Also takes a blank line that no longer sets anything apart, but none before `floor`.
fn cut(text: &mut String, floor: usize, mut lines: Range<usize>) {
    let blank = |line: Option<&str>| line.filter(|line| line.trim().is_empty()).map_or(0, str::len);
    let above = blank(text[floor..lines.start].split_inclusive('\n').next_back());
    let below = blank(text[lines.end..].split_inclusive('\n').next());
    if lines.start == 0 {
        lines.end += below;
    } else if below > 0 || lines.end == text.len() {
        lines.start -= above;
    }
    text.replace_range(lines, "");
}

fn put(table: &mut dyn TableLike, key: &str, mut value: Value) {
    if let Some(old) = table.get_mut(key).and_then(Item::as_value_mut) {
        *value.decor_mut() = old.decor().clone();
        *old = value;
        return;
    }
    // The space before an inline table's closing brace belongs to its last value.
    if let Some(last) = table.iter_mut().last().and_then(|(_, item)| item.as_value_mut())
        && last.decor().suffix().and_then(|suffix| suffix.as_str()) == Some(" ")
    {
        last.decor_mut().set_suffix("");
    }
    table.insert(key, value.into());
}

fn line_ending(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}
