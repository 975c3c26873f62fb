//! Drawing the board.

use super::board::{Board, LogLine, Notice, Row, Sort};
use crate::logs::read::plain;
use crate::report::{StateName, Timestamp, roughly};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{self, Block, Borders, Paragraph, RenderDirection, Sparkline, Table};
use std::collections::VecDeque;
use std::time::Duration;

const KEYS: [(&str, &str); 7] = [
    ("r", "restart"),
    ("s", "stop/start"),
    ("R S", "whole app"),
    ("+ -", "scale"),
    ("/", "filter"),
    ("o", "sort"),
    ("q", "quit"),
];
const TYPING_KEYS: [(&str, &str); 2] = [("Enter", "keep"), ("Esc", "clear")];

pub fn draw(frame: &mut Frame, board: &mut Board, now: Timestamp, is_coloured: bool) {
    let height = frame.area().height;
    let graph_height = if height >= 20 { 4 } else { 0 };
    let most_rows = height.saturating_sub(3 + graph_height) * 3 / 5;
    let table_height = (board.rows.len() + 1).min(most_rows.max(2).into()) as u16;
    let heights = [Length(1), Length(table_height), Length(graph_height), Fill(1), Length(1), Length(1)];
    let [summary_area, table_area, graphs, log, notice_area, keys] = Layout::vertical(heights).areas(frame.area());
    board.scroll(table_area.height.saturating_sub(1).into());
    frame.render_widget(summary(board), summary_area);
    frame.render_widget(table(board, now, table_area.width), table_area);
    if let Some(row) = board.selected() {
        let [left, right] = Layout::horizontal([Fill(1); 2]).spacing(2).areas(graphs);
        // A floor under the scale keeps an idle app's noise from filling the graph.
        frame.render_widget(graph("CPU", &row.cpu, 100, percent).cyan(), left);
        frame.render_widget(graph("Memory", &row.memory, 1, size).magenta(), right);
        draw_log(frame, board, row, log);
    }
    frame.render_widget(notice(board), notice_area);
    let hints = if board.is_typing { &TYPING_KEYS[..] } else { &KEYS };
    let hints = hints.iter().flat_map(|&(key, effect)| [key.bold(), format!(" {effect}  ").dim()]);
    frame.render_widget(Line::from_iter(hints), keys);
    if !is_coloured {
        frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
}

fn percent(tenths: u64) -> String {
    format!("{}.{}%", tenths / 10, tenths % 10)
}

fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}

fn colour(state: StateName) -> Color {
    match state {
        StateName::Running => Color::Green,
        StateName::Starting => Color::Yellow,
        StateName::Backoff => Color::Red,
        StateName::Stopped => Color::DarkGray,
    }
}

fn summary(board: &Board) -> Line<'static> {
    let mut line = Line::from("procman".bold());
    for state in [StateName::Running, StateName::Starting, StateName::Backoff, StateName::Stopped] {
        if let count @ 1.. = board.count(state) {
            line.push_span(format!("  {count} {}", state.as_str()).fg(colour(state)));
        }
    }
    let total = |graph: fn(&Row) -> &VecDeque<u64>| board.rows.iter().map(|row| graph(row)[0]).sum();
    line.push_span(format!("  CPU {}  memory {}", percent(total(|row| &row.cpu)), size(total(|row| &row.memory))));
    if board.listed.len() > board.page {
        line.push_span(format!("  row {} of {}", board.selection + 1, board.listed.len()).dim());
    }
    line
}

/// Only the rows in sight are built, so that thousands cost no more than a screenful.
fn table(board: &Board, now: Timestamp, width: u16) -> Table<'static> {
    let name_width = board.rows.iter().map(|row| row.name.len()).fold(4, usize::max).min(usize::from(width / 3)) + 1;
    let fixed_widths = [name_width as u16, 8, 7, 4, 9, 7, 8];
    let detail_width = width.saturating_sub(fixed_widths.iter().map(|width| width + 1).sum()).into();
    let in_sight = board.listed.iter().enumerate().skip(board.first_in_sight).take(board.page);
    let rows = in_sight.map(|(place, &row)| {
        let style = if place == board.selection { Style::new().reversed() } else { Style::new() };
        widgets::Row::new(cells(&board.rows[row], now, detail_width)).style(style)
    });
    let heading = |text: &str, sort| Line::from(format!("{}{text}", if board.sort == sort { "▾" } else { "" }));
    let headings = [
        "NAME".into(),
        "STATE".into(),
        Line::from("PID").right_aligned(),
        Line::from("UP").right_aligned(),
        heading("RESTARTS", Sort::Restarts).right_aligned(),
        heading("CPU", Sort::Cpu).right_aligned(),
        heading("MEMORY", Sort::Memory).right_aligned(),
        " DETAIL".into(),
    ];
    let widths = fixed_widths.map(Length).into_iter().chain([Fill(1)]);
    let style = if board.absence.is_some() { Style::new().dim() } else { Style::new() };
    Table::new(rows, widths).header(widgets::Row::new(headings).bold()).style(style)
}

fn cells(Row { name, instance, cpu, .. }: &Row, now: Timestamp, detail_width: usize) -> [Line<'static>; 8] {
    let mut detail = format!(" {}", plain(instance.detail.as_deref().unwrap_or_default().as_bytes()));
    // Cut without a sign, "next try in 12s" would read as 1.
    if detail.chars().count() > detail_width {
        detail = detail.chars().take(detail_width.saturating_sub(1)).chain(['…']).collect();
    }
    let figure = |text: Option<String>| Line::from(text.unwrap_or("-".into())).right_aligned();
    [
        name.clone().into(),
        instance.state.as_str().fg(colour(instance.state)).into(),
        figure(instance.pid.map(|pid| pid.to_string())),
        figure(instance.started_at.map(|start| roughly(now.since(start).max(Duration::from_secs(1))))),
        figure(Some(instance.restarts.to_string())),
        figure(instance.cpu_percent.map(|_| percent(cpu[0]))),
        figure(instance.memory_bytes.map(size)),
        detail.into(),
    ]
}

fn pane(title: String) -> Block<'static> {
    Block::new().borders(Borders::TOP).border_style(Style::reset().dim()).title(format!("{title} ").not_dim().bold())
}

fn graph(name: &str, samples: &VecDeque<u64>, least_scale: u64, spell: fn(u64) -> String) -> Sparkline<'static> {
    let peak = samples.iter().copied().max().unwrap_or(0);
    let block = pane(format!("{name} {}, peak {}", spell(samples[0]), spell(peak)));
    let sparkline = Sparkline::default().data(samples.iter().copied()).direction(RenderDirection::RightToLeft);
    sparkline.max((peak + peak / 4).max(least_scale)).block(block)
}

fn draw_log(frame: &mut Frame, board: &Board, row: &Row, area: Rect) {
    let lines = if board.log.name == row.name { &board.log.lines[..] } else { &[] };
    let in_sight = &lines[lines.len().saturating_sub(area.height.saturating_sub(1).into())..];
    let lines = in_sight.iter().map(|LogLine { clock, is_stderr, text }| {
        let clock = clock.iter().map(|clock| format!("{clock} ").dim());
        Line::from_iter(clock.chain([if *is_stderr { text.as_str().yellow() } else { Span::raw(text) }]))
    });
    // The table has little room for the detail, which is what says why an instance is down.
    let detail = row.instance.detail.iter().map(|detail| format!(" ({})", plain(detail.as_bytes())));
    let title = format!("Output of {}{}", row.name, String::from_iter(detail));
    frame.render_widget(Paragraph::new(Vec::from_iter(lines)).block(pane(title)), area);
}

fn notice(board: &Board) -> Line<'static> {
    let (text, colour) = match board {
        Board { is_typing: true, filter, .. } => (format!("filter by name or state: {filter}▏"), Color::Reset),
        Board { absence: Some(reason), .. } => {
            (format!("trying again: {}", reason.lines().next().unwrap_or_default()), Color::Red)
        }
        Board { notice: Some(Notice::Working(text)), .. } => (text.clone(), Color::Yellow),
        Board { notice: Some(Notice::Done(text)), .. } => (text.clone(), Color::Green),
        Board { notice: Some(Notice::Failed(text)), .. } => (format!("failed: {text}"), Color::Red),
        Board { filter, .. } if !filter.is_empty() => (format!("filter: {filter} (Esc clears it)"), Color::Reset),
        Board { warning, .. } => (warning.clone().unwrap_or_default(), Color::Yellow),
    };
    plain(text.as_bytes()).fg(colour).into()
}
