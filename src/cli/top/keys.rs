//! What each key does. Pure.

use super::board::{Board, Notice, Sort};
use crate::report::StateName;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Debug, PartialEq)]
pub enum Reaction {
    Order(Order),
    Quit,
}

#[derive(Debug, PartialEq)]
pub struct Order {
    pub verb: Verb,
    pub target: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Start,
    Stop,
    Restart,
    ScaleBy(i32),
}

pub fn press(board: &mut Board, key: KeyEvent) -> Option<Reaction> {
    if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
        return (key.code == KeyCode::Char('c')).then_some(Reaction::Quit);
    }
    board.notice.take_if(|notice| !matches!(notice, Notice::Working(_)));
    match key.code {
        KeyCode::Char(c) if board.is_typing => board.filter.push(c),
        KeyCode::Backspace if board.is_typing => drop(board.filter.pop()),
        KeyCode::Enter => board.is_typing = false,
        KeyCode::Esc => (board.filter, board.is_typing) = (String::new(), false),
        KeyCode::Char('/') => board.is_typing = true,
        KeyCode::Char('q') => return Some(Reaction::Quit),
        KeyCode::Up | KeyCode::Char('k') => board.select(board.selection.saturating_sub(1)),
        KeyCode::Down | KeyCode::Char('j') => board.select(board.selection + 1),
        KeyCode::PageUp => board.select(board.selection.saturating_sub(board.page)),
        KeyCode::PageDown => board.select(board.selection + board.page),
        KeyCode::Home | KeyCode::Char('g') => board.select(0),
        KeyCode::End | KeyCode::Char('G') => board.select(usize::MAX),
        KeyCode::Char('o') => {
            board.sort = match board.sort {
                Sort::File => Sort::Cpu,
                Sort::Cpu => Sort::Memory,
                Sort::Memory => Sort::Restarts,
                Sort::Restarts => Sort::File,
            };
            board.rearrange();
            board.select(0);
        }
        KeyCode::Char(c) => return order(board, c).map(Reaction::Order),
        _ => {}
    }
    board.rearrange();
    None
}

fn order(board: &mut Board, key: char) -> Option<Order> {
    let row = board.selected()?;
    let is_meant = |name: &str, app: &str| if key == 'S' { app == row.app } else { name == row.name };
    let is_up = board.rows.iter().any(|row| is_meant(&row.name, &row.app) && row.instance.state != StateName::Stopped);
    let (verb, doing) = match key {
        'r' | 'R' => (Verb::Restart, "restarting"),
        's' | 'S' if is_up => (Verb::Stop, "stopping"),
        's' | 'S' => (Verb::Start, "starting"),
        '+' | '=' => (Verb::ScaleBy(1), "scaling up"),
        '-' => (Verb::ScaleBy(-1), "scaling down"),
        _ => return None,
    };
    let target = if key.is_lowercase() { row.name.clone() } else { row.app.clone() };
    board.notice = Some(Notice::Working(format!("{doing} {target}…")));
    Some(Order { verb, target })
}
