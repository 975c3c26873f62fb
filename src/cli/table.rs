//! The table of `status`, fitted to a width. Pure.

use crate::plan::text::inert;
use crate::report::{AppStatus, InstanceStatus, StateName, Status, Timestamp, roughly, size};
use clap::builder::styling::{AnsiColor, Style};
use std::fmt::Write;
use std::time::Duration;

const HEADINGS: [&str; 9] = ["#", "NAME", "STATE", "PID", "UPTIME", "RESTARTS", "CPU", "MEMORY", "DETAIL"];
const NAME: usize = 1;
const STATE: usize = 2;
const DETAIL: usize = 8;
const GAP: usize = 2;
const NARROWEST_NAME: usize = 8;

/// All but the detail are ASCII.
struct Row {
    cells: [String; 9],
    /// `None` for the headings.
    state: Option<StateName>,
}

pub fn render(status: &Status, now: Timestamp, width: Option<usize>, has_colour: bool) -> String {
    let mut rows = vec![Row { cells: HEADINGS.map(String::from), state: None }];
    for app in &status.apps {
        if app.instances.is_empty() {
            let idle = InstanceStatus { detail: Some("no instances".into()), ..InstanceStatus::default() };
            rows.push(Row::new(app, app.name.clone(), &idle, now));
        }
        let row = |instance: &InstanceStatus| Row::new(app, format!("{}.{}", app.name, instance.index), instance, now);
        rows.extend(app.instances.iter().map(row));
    }
    let widest = |column: usize| rows.iter().map(|row| row.cells[column].len()).max().unwrap_or_default();
    let mut widths: Vec<usize> = (0..HEADINGS.len()).map(widest).collect();
    let excess = |widths: &[usize]| {
        (widths.iter().sum::<usize>() + GAP * (widths.len() - 1)).saturating_sub(width.unwrap_or(usize::MAX))
    };
    let mut notes = Vec::new();
    // Sentences read badly in a narrow column, so they move below the table.
    if excess(&widths) > 0 {
        widths.pop();
        widths[NAME] = widths[NAME].saturating_sub(excess(&widths)).max(NARROWEST_NAME).min(widths[NAME]);
        let detailed = rows[1..].iter().map(|row| &row.cells).filter(|cells| !cells[DETAIL].is_empty());
        notes.extend(detailed.map(|cells| format!("{}: {}", cells[NAME], cells[DETAIL])));
    }
    notes.extend(status.apps.iter().flat_map(|app| app.notes.iter().map(move |note| format!("{}: {note}", app.name))));
    notes.extend(status.last_reload.error.iter().map(|error| format!("The last reload failed: {error}")));
    let lines = rows.iter().map(|row| row.lay_out(&widths, has_colour)).chain(notes.iter().map(|note| inert(note)));
    lines.collect::<Vec<_>>().join("\n")
}

impl Row {
    fn new(app: &AppStatus, name: String, instance: &InstanceStatus, now: Timestamp) -> Self {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        let cells = [
            app.number.to_string(),
            name,
            instance.state.as_str().into(),
            or_dash(instance.pid.map(|pid| pid.to_string())),
            or_dash(instance.started_at.map(|start| roughly(now.since(start).max(Duration::from_secs(1))))),
            instance.restarts.to_string(),
            or_dash(instance.cpu_percent.map(|percent| format!("{percent:.1}%"))),
            or_dash(instance.memory_bytes.map(size)),
            instance.detail.as_deref().map_or_default(inert),
        ];
        Self { cells, state: Some(instance.state) }
    }

    fn style(&self, column: usize) -> Style {
        match self.state {
            None => Style::new().bold(),
            Some(_) if column != STATE => Style::new(),
            Some(StateName::Running) => AnsiColor::Green.on_default(),
            Some(StateName::Starting) => AnsiColor::Yellow.on_default(),
            Some(StateName::Backoff) => AnsiColor::Red.on_default(),
            Some(StateName::Stopped) => AnsiColor::BrightBlack.on_default(),
        }
    }

    /// A name that is too long goes on in the lines below.
    fn lay_out(&self, widths: &[usize], has_colour: bool) -> String {
        let mut pieces = self.cells[NAME].as_bytes().chunks(widths[NAME]).map(String::from_utf8_lossy);
        let (name, mut text) = (pieces.next().unwrap_or_default(), String::with_capacity(128));
        for (column, (cell, &width)) in self.cells.iter().zip(widths).enumerate() {
            let style = has_colour.then(|| self.style(column)).filter(|style| !style.is_plain());
            text.extend(style.map(|style| style.to_string()));
            let _ = match column {
                NAME => write!(text, "{name:width$}"),
                STATE => write!(text, "{cell:width$}"),
                DETAIL => text.write_str(cell),
                _ => write!(text, "{cell:>width$}"),
            };
            text.extend(style.map(|style| format!("{style:#}")));
            text.extend([' '; GAP]);
        }
        text.truncate(text.trim_end().len());
        pieces.fold(text, |text, piece| format!("{text}\n{:1$}{piece}", "", widths[0] + GAP))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_fits_the_width_and_loses_nothing(name in "[x-z]{1,90}", detail in "(why ){0,20}", width in 60..120usize) {
            let instances = vec![InstanceStatus { detail: Some(detail.clone()), ..InstanceStatus::default() }];
            let (notes, details) = Default::default();
            let app = AppStatus { name: name.clone(), number: 0, wanted: 1, down: 1, instances, notes, details };
            let status = Status { pid: 2, config: "a".into(), last_reload: None.into(), apps: vec![app] };
            let text = render(&status, std::time::UNIX_EPOCH.into(), Some(width), false);
            let table: Vec<&str> = text.lines().filter(|line| !line.contains(':')).collect();
            prop_assert!(table.iter().all(|line| line.len() <= width), "{text}");
            let pieces = table[1..].iter().map(|line| line[3..].split(' ').next().unwrap());
            prop_assert_eq!(pieces.collect::<String>(), format!("{name}.0"));
            prop_assert!(text.contains(detail.trim()));
        }
    }
}
