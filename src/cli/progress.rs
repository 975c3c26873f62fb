//! What a command shows while it waits: a spinner on a terminal, and elsewhere a line for each step.

use crate::plan::text::inert;
use crate::report::{Event, Happening};
use indicatif::{ProgressBar, ProgressStyle};
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Shown,
    Quiet,
}

pub struct Display {
    progress: Progress,
    spinner: Option<ProgressBar>,
}

impl Display {
    pub fn new(progress: Progress) -> Self {
        let spinner = (progress == Progress::Shown && io::stderr().is_terminal()).then(|| {
            let style =
                ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}").expect("the template is valid");
            let spinner = ProgressBar::new_spinner().with_style(style).with_message("waiting");
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        Self { progress, spinner }
    }

    pub fn show_queued(&self) {
        self.show_step("waiting for an earlier command to finish; `procman status` shows what is not ready".into());
    }

    pub fn show(&self, event: &Event) {
        let line = inert(&event.to_string());
        match &self.spinner {
            Some(spinner) if event.instance.is_none() || event.what.is_trouble() => spinner.suspend(|| print(&line)),
            Some(_) if matches!(event.what, Happening::Backoff { .. }) => {}
            Some(_) | None => self.show_step(line),
        }
    }

    fn show_step(&self, line: String) {
        match &self.spinner {
            Some(spinner) => spinner.set_message(line),
            None if self.progress == Progress::Shown => print(&line),
            None => {}
        }
    }
}

fn print(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

impl Drop for Display {
    fn drop(&mut self) {
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
    }
}
