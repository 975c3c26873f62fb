//! `procman top`.
//!
//! The [`board`] is what is known, [`keys`] change it and [`view`] draws it. Whatever may wait is left to
//! [`workers`], so the screen always answers.

mod board;
mod keys;
#[cfg(test)]
mod tests;
mod view;
mod workers;

use super::error::{Error, Result};
use super::remote::Remote;
use board::Board;
use keys::Reaction;
use ratatui::DefaultTerminal;
use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};
use workers::{News, Workers};

#[derive(clap::Args, Debug)]
#[command(after_help = "\
Keys:
  Up, Down, j, k, PgUp, PgDn, Home, End    Select an instance
  r, s    Restart it; stop or start it. R and S act on its whole app
  +, -    Scale its app, in the file too
  /, o    Filter by name or state; change the order
  q       Quit")]
pub struct Args {
    /// The time between two measurements
    #[arg(short = 'd', long, value_name = "DURATION", default_value = "1s", value_parser = humantime::parse_duration)]
    interval: Duration,
}

pub fn run(remote: &Remote, args: &Args) -> Result {
    const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Error::failed("top needs a terminal; `procman status` prints the same figures once"));
    }
    let mut board = Board::default();
    board.update(remote.status(&[])?);
    let workers = Workers::start(remote, args.interval.max(SHORTEST_INTERVAL))?;
    // This also sets a panic hook that restores the terminal.
    let outcome = ratatui::try_init().and_then(|terminal| {
        // Its `drop` would print, and so panic, if the terminal is gone.
        let mut terminal = ManuallyDrop::new(terminal);
        workers.read_keys();
        show(&mut terminal, &mut board, &workers).and(terminal.show_cursor())
    });
    outcome.and(ratatui::try_restore())?;
    Ok(ExitCode::SUCCESS)
}

fn show(terminal: &mut DefaultTerminal, board: &mut Board, workers: &Workers) -> io::Result<()> {
    let is_coloured = crate::logs::colour_is_wanted(&io::stdout());
    let mut tailed = None;
    loop {
        let selected = board.selected().map(|row| row.name.clone());
        if selected != tailed {
            workers.tail(selected.clone());
            tailed = selected;
        }
        terminal.draw(|frame| view::draw(frame, board, SystemTime::now().into(), is_coloured))?;
        for news in workers.news() {
            match news {
                News::Key(key) => match keys::press(board, key) {
                    Some(Reaction::Quit) => return Ok(()),
                    Some(Reaction::Order(order)) => workers.carry_out(order),
                    None => {}
                },
                News::Resized => {}
                News::Status(Ok(status)) => board.update(status),
                News::Status(Err(reason)) => board.absence = Some(reason),
                News::Log(log) => board.log = log,
                News::Outcome(notice) => board.notice = Some(notice),
                News::End => return Ok(()),
            }
        }
    }
}
