//! Blanks out whatever might be a variable's value, byte for byte, so that offsets still hold.

use super::keys::{self, Kind, Table};
use super::{env_file, shell};
use std::ops::Range;
use toml_parser::Source;
use toml_parser::lexer::{Token, TokenKind};

/// Shows only the values of keys known to be harmless: `env` may be misspelt, or its table broken.
/// Works on tokens, because the text may not parse. Comments go too.
pub fn toml(text: &str) -> String {
    let tokens: Vec<Token> = Source::new(text).lex().filter(|token| token.kind() != TokenKind::Whitespace).collect();
    let mut masker = Masker { text, bytes: text.into(), header: Vec::new(), open: Vec::new(), key: Vec::new() };
    let mut after_broken_string = false;
    for line in tokens.split(|token| token.kind() == TokenKind::Newline) {
        masker.line(line, after_broken_string);
        // The lines up to the closing quote are more of the same value.
        after_broken_string ^= line.iter().any(|token| is_unclosed(&text[span(token)], token.kind()));
    }
    String::from_utf8_lossy_owned(masker.bytes)
}

/// Shows only the `NAME=` at the start of a line.
pub fn env_file(text: &str) -> String {
    let mut bytes = Vec::from(text);
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let shown = env_file::split_assignment(line).map_or(0, |(_, value)| line.len() - value.len());
        blank(&mut bytes[start + shown..start + line.len()], b'*');
        start += line.len();
    }
    String::from_utf8_lossy_owned(bytes)
}

struct Masker<'a> {
    text: &'a str,
    bytes: Vec<u8>,
    header: Vec<&'a str>,
    /// The open brackets and braces, each with the length that `key` had there.
    open: Vec<(TokenKind, usize)>,
    /// The path from `header` to the value being read.
    key: Vec<&'a str>,
}

impl<'a> Masker<'a> {
    /// No known key lies deeper, so a longer path needs no closer look.
    const DEEPEST_KEY: usize = 6;

    fn line(&mut self, mut tokens: &[Token], suspect: bool) {
        if self.open.is_empty() {
            self.key.clear();
            if tokens.first().is_some_and(|first| first.kind() == TokenKind::LeftSquareBracket) && !suspect {
                let end = tokens.iter().position(|t| matches!(t.kind(), TokenKind::Comment | TokenKind::Equals));
                let (header, rest) = tokens.split_at(end.unwrap_or(tokens.len()));
                self.header = self.names(header);
                return rest.iter().for_each(|token| self.hide(token));
            }
        }
        let mut key_may_follow = self.open.last().is_none_or(|(kind, _)| *kind == TokenKind::LeftCurlyBracket);
        while let [token, rest @ ..] = tokens {
            if std::mem::take(&mut key_may_follow) {
                let length = tokens.iter().take_while(|token| is_text(token) || token.kind() == TokenKind::Dot).count();
                if tokens.get(length).is_some_and(|next| next.kind() == TokenKind::Equals) {
                    self.key.truncate(self.open.last().map_or(0, |(_, length)| *length));
                    self.key.extend(self.names(&tokens[..length]));
                    if suspect && self.kind().is_none() {
                        tokens[..length].iter().for_each(|token| self.hide(token));
                    }
                    tokens = &tokens[length + 1..];
                    continue;
                }
            }
            key_may_follow = self.value(token);
            tokens = rest;
        }
    }

    /// Returns whether a key may come next.
    fn value(&mut self, token: &Token) -> bool {
        match token.kind() {
            kind @ (TokenKind::LeftCurlyBracket | TokenKind::LeftSquareBracket) => {
                self.open.push((kind, self.key.len()));
            }
            TokenKind::RightCurlyBracket | TokenKind::RightSquareBracket => {
                let length = self.open.pop().map_or(self.key.len(), |(_, length)| length);
                self.key.truncate(length);
                return false;
            }
            TokenKind::Comma => {}
            TokenKind::Comment => {
                self.hide(token);
                return false;
            }
            _ => {
                match self.kind() {
                    None | Some(Kind::Variables | Kind::Table) => self.hide(token),
                    Some(Kind::Command) => self.hide_assignments(token),
                    Some(_) => {}
                }
                return false;
            }
        }
        self.open.last().is_some_and(|(kind, _)| *kind == TokenKind::LeftCurlyBracket)
    }

    fn names(&self, tokens: &[Token]) -> Vec<&'a str> {
        tokens.iter().filter(|token| is_text(token)).map(|t| self.text[span(t)].trim_matches(['"', '\''])).collect()
    }

    fn kind(&self) -> Option<Kind> {
        let path: Vec<&str> = self.header.iter().chain(&self.key).copied().take(Self::DEEPEST_KEY).collect();
        let (table, name) = match path.as_slice() {
            ["apps", _, "limits", _] | ["defaults", "limits", _] => return Some(Kind::Limits),
            ["apps", _, name @ ..] | ["defaults", name @ ..] => (Table::App, name),
            ["procman", name @ ..] => (Table::Procman, name),
            name => (Table::Top, name),
        };
        keys::of(table).find(|key| key.name.split('.').eq(name.iter().copied())).map(|key| key.kind)
    }

    fn hide(&mut self, token: &Token) {
        match token.kind() {
            TokenKind::Comment => blank(&mut self.bytes[span(token)], b' '),
            _ => blank(&mut self.bytes[inside_quotes(self.text, token)], b'*'),
        }
    }

    fn hide_assignments(&mut self, token: &Token) {
        let inside = inside_quotes(self.text, token);
        // Padded, so that the shell sees the quotes that TOML's escapes stand for.
        let command = self.text[inside.clone()].replace("\\\"", "_\"");
        for value in shell::assigned_values(&command) {
            blank(&mut self.bytes[inside.start + value.start..inside.start + value.end], b'*');
        }
    }
}

fn span(token: &Token) -> Range<usize> {
    token.span().start()..token.span().end()
}

fn is_text(token: &Token) -> bool {
    token.kind() == TokenKind::Atom || token.kind().encoding().is_some()
}

fn quote(kind: TokenKind) -> &'static str {
    match kind {
        TokenKind::BasicString => "\"",
        TokenKind::LiteralString => "'",
        TokenKind::MlBasicString => "\"\"\"",
        TokenKind::MlLiteralString => "'''",
        _ => "",
    }
}

fn is_unclosed(raw: &str, kind: TokenKind) -> bool {
    let quote = quote(kind);
    let ends_in_stray_quote = kind == TokenKind::Atom && raw.ends_with(['"', '\'']);
    ends_in_stray_quote || !raw[quote.len()..].ends_with(quote)
}

fn inside_quotes(text: &str, token: &Token) -> Range<usize> {
    let (span, quote) = (span(token), quote(token.kind()));
    let start = span.start + quote.len();
    start..if text[start..span.end].ends_with(quote) { span.end - quote.len() } else { span.end }
}

fn blank(bytes: &mut [u8], filler: u8) {
    bytes.iter_mut().filter(|byte| !matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = filler);
}
