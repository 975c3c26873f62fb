//! Reads enough of `/bin/sh`'s grammar to tell how much of a shell a command needs. Pure.

use super::expand::is_name;
use std::ops::Range;

/// First words that mean something to the shell itself.
const BUILTINS: &[&str] = &[
    "!", ".", ":", "[", "[[", "{", "alias", "bg", "break", "case", "cd", "command", "continue", "echo", "eval", "exec",
    "exit", "export", "false", "fg", "for", "function", "getopts", "hash", "if", "jobs", "kill", "local", "printf",
    "pwd", "read", "readonly", "return", "set", "shift", "source", "test", "times", "trap", "true", "type", "ulimit",
    "umask", "unalias", "unset", "until", "wait", "while",
];

/// Words that no argument can follow.
const CLOSERS: &[&str] = &["done", "fi", "esac", "}"];

#[derive(Debug, PartialEq)]
pub enum Shape {
    /// Needs no shell.
    Words(Vec<String>),
    /// One command, which a shell can set up and then become.
    Simple,
    /// The shell stays.
    Script,
}

#[derive(Debug, PartialEq)]
pub struct Analysis<'a> {
    pub shape: Shape,
    /// Assignments and redirections before the program.
    pub prefix: &'a str,
    /// The first command's program as spelled. Empty if the shell runs that command itself.
    pub program: &'a str,
    /// `program` unquoted, if it has nothing to expand but a leading `~/`.
    pub program_value: Option<String>,
    /// What follows `program`, less any closing comment, `;` or newline.
    pub rest: &'a str,
    /// Whether more words at the end would be arguments.
    pub takes_args: bool,
}

#[derive(Debug, PartialEq)]
pub enum Mistake {
    Empty,
    Unclosed,
}

/// With `is_script`, the first word is a file for an interpreter, even if a builtin has that name.
pub fn analyse(text: &str, is_script: bool) -> Result<Analysis<'_>, Mistake> {
    let Scan { tokens, ending } = scan(text);
    // Over several lines, the scanner may be the one that is wrong, so the shell decides.
    if ending == Ending::Unclosed && !text.trim().contains('\n') {
        return Err(Mistake::Unclosed);
    }
    let is_separator = |token: &Token| token.kind == Kind::Separator;
    let tokens = &tokens[tokens.iter().take_while(|token| is_separator(token)).count()..];
    let tokens = &tokens[..tokens.len() - tokens.iter().rev().take_while(|token| is_separator(token)).count()];
    let spelling = |token: &Token| &text[token.span.clone()];
    let (Some(first), Some(last), Ending::Complete) = (tokens.first(), tokens.last(), &ending) else {
        let whole = Analysis::script(text.trim_start(), false);
        return if ending == Ending::Complete { Err(Mistake::Empty) } else { Ok(whole) };
    };
    let closes = CLOSERS.contains(&spelling(last))
        && tokens.iter().rev().nth(1).is_some_and(|before| matches!(before.kind, Kind::Separator | Kind::Operator));
    let takes_args = matches!(last.kind, Kind::Word(_)) && !closes;

    let prefix = prefix_length(text, tokens);
    let is_exec = |words: &[Token]| match words {
        [exec, next @ Token { kind: Kind::Word(_), .. }, ..] => {
            spelling(exec) == "exec" && !spelling(next).starts_with('-')
        }
        _ => false,
    };
    let is_single = tokens.iter().all(|token| matches!(token.kind, Kind::Word(_) | Kind::Redirection));
    let command = &tokens[prefix + usize::from(is_single && is_exec(&tokens[prefix..]))..];
    let is_program = |token: &&Token| match &token.kind {
        Kind::Word(value) => is_script || !BUILTINS.contains(&value.as_deref().unwrap_or(spelling(token))),
        _ => false,
    };
    let defines_function = command.get(1).is_some_and(|next| spelling(next) == "(");
    let Some(program) = command.first().filter(is_program).filter(|_| !defines_function) else {
        return Ok(Analysis::script(&text[first.span.start..last.span.end], takes_args));
    };

    let words: Option<Vec<String>> = command.iter().map(Token::value).collect();
    let in_home = || Some(format!("~/{}", scan(spelling(program).strip_prefix("~/")?).tokens.first()?.value()?));
    Ok(Analysis {
        shape: match words {
            Some(words) if prefix == 0 => Shape::Words(words),
            _ if is_single => Shape::Simple,
            _ => Shape::Script,
        },
        prefix: text[first.span.start..tokens[prefix].span.start].trim_end_matches(' '),
        program: spelling(program),
        program_value: program.value().or_else(in_home),
        rest: &text[program.span.end..last.span.end],
        takes_args,
    })
}

impl<'a> Analysis<'a> {
    fn script(rest: &'a str, takes_args: bool) -> Self {
        Self { shape: Shape::Script, prefix: "", program: "", program_value: None, rest, takes_args }
    }
}

/// Where `text` gives variables their values: before a command, or after `env` or `export`.
pub fn assigned_values(text: &str) -> Vec<Range<usize>> {
    let mut values = Vec::new();
    let mut may_assign = true;
    for Token { kind, span } in scan(text).tokens {
        let word = &text[span.clone()];
        match (kind, assigned_name(word)) {
            (Kind::Word(_), Some(name)) if may_assign => values.push(span.start + name.len() + 1..span.end),
            (Kind::Word(_), _) => may_assign = matches!(word, "env" | "export"),
            _ => may_assign = true,
        }
    }
    values
}

fn assigned_name(word: &str) -> Option<&str> {
    word.split_once('=').map(|(name, _)| name).filter(|name| is_name(name))
}

/// How many tokens are assignments, or redirections with their targets.
fn prefix_length(text: &str, tokens: &[Token]) -> usize {
    let mut length = 0;
    loop {
        length += match &tokens[length..] {
            [Token { kind: Kind::Redirection, .. }, Token { kind: Kind::Word(_), .. }, ..] => 2,
            [Token { kind: Kind::Word(_), span }, ..] if assigned_name(&text[span.clone()]).is_some() => 1,
            _ => return length,
        };
    }
}

struct Token {
    kind: Kind,
    span: Range<usize>,
}

#[derive(PartialEq)]
enum Kind {
    /// With its value, if the shell would only remove quotes.
    Word(Option<String>),
    Redirection,
    /// `;` or a newline.
    Separator,
    Operator,
}

impl Token {
    fn value(&self) -> Option<String> {
        if let Kind::Word(value) = &self.kind { value.clone() } else { None }
    }
}

struct Scan {
    tokens: Vec<Token>,
    ending: Ending,
}

#[derive(PartialEq)]
enum Ending {
    Complete,
    Unclosed,
    /// What follows is not shell text.
    HereDocument,
}

fn scan(text: &str) -> Scan {
    let bytes = text.as_bytes();
    let mut tokens = Vec::new();
    let mut at = 0;
    let ending = loop {
        let digits = bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (kind, length) = match (&bytes[at..], &bytes[at + digits..]) {
            ([], _) => break Ending::Complete,
            ([b' ' | b'\t', ..], _) => (None, 1),
            ([b'\\', b'\n', ..], _) => (None, 2),
            ([b'#', comment @ ..], _) => (None, 1 + comment.iter().take_while(|&&byte| byte != b'\n').count()),
            ([b';' | b'\n', ..], _) => (Some(Kind::Separator), 1),
            ([b'|' | b'&' | b'(' | b')', ..], _) => (Some(Kind::Operator), 1),
            (_, [b'<', b'<', ..]) => break Ending::HereDocument,
            (_, [b'<' | b'>', b'>' | b'&' | b'|', ..]) => (Some(Kind::Redirection), digits + 2),
            (_, [b'<' | b'>', ..]) => (Some(Kind::Redirection), digits + 1),
            (rest, _) => {
                let Some((length, is_literal)) = word(rest) else {
                    tokens.push(Token { kind: Kind::Word(None), span: at..text.len() });
                    break Ending::Unclosed;
                };
                let unquote = || shell_words::split(&text[at..at + length]).ok()?.pop();
                (Some(Kind::Word(is_literal.then(unquote).flatten())), length)
            }
        };
        tokens.extend(kind.map(|kind| Token { kind, span: at..at + length }));
        at += length;
    };
    Scan { tokens, ending }
}

/// The length of the word that starts `bytes`, and whether it has nothing to expand.
fn word(bytes: &[u8]) -> Option<(usize, bool)> {
    let mut awaited: Vec<u8> = Vec::new();
    let mut open_double_quotes = 0;
    let mut is_literal = bytes[0] != b'~';
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        let inside = awaited.last().copied();
        match (inside, byte) {
            (_, _) if inside == Some(byte) => {
                open_double_quotes -= usize::from(byte == b'"');
                awaited.pop();
            }
            (Some(b'\''), _) => {}
            (_, b'\\') => at += 1,
            (Some(b'`'), _) => {}
            (_, b'$' | b'`') => {
                is_literal = false;
                match &bytes[at..] {
                    [b'`', ..] => awaited.push(b'`'),
                    [_, open @ (b'(' | b'{'), ..] => {
                        awaited.push(if *open == b'(' { b')' } else { b'}' });
                        at += 1;
                    }
                    _ => {}
                }
            }
            (Some(b'"'), _) => {}
            (Some(b'}'), b'\'') if open_double_quotes > 0 => {}
            (_, b'\'' | b'"') => {
                open_double_quotes += usize::from(byte == b'"');
                awaited.push(byte);
            }
            (Some(b')'), b'(') => awaited.push(b')'),
            (None, b' ' | b'\t' | b'\n' | b';' | b'|' | b'&' | b'(' | b')' | b'<' | b'>') => break,
            (None, b'*' | b'?' | b'[' | b'{') => is_literal = false,
            _ => {}
        }
        at += 1;
    }
    awaited.is_empty().then_some((at.min(bytes.len()), is_literal))
}
