//! `procman status`.

use super::args::StatusArgs;
use super::error::{Error, Result};
use super::remote::Remote;
use crate::config::inert;
use crate::control::{Reply, Request};
use crate::logs::colour_is_wanted;
use crate::report::{AppStatus, InstanceStatus, StateName, Status, Timestamp, roughly};
use comfy_table::{Attribute, Cell, CellAlignment, Color, ContentArrangement, Table};
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::SystemTime;

pub fn run(remote: &Remote, args: &StatusArgs) -> Result {
    let Reply::Status(status) = remote.ask(&Request::Status)? else {
        return Err(Error::failed("the supervisor answered with something other than its status"));
    };
    let text = match args.json {
        true => serde_json::to_string_pretty(&status).map_err(io::Error::from)?,
        false => render(&status, SystemTime::now().into()),
    };
    io::stdout().write_all((text + "\n").as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn render(status: &Status, now: Timestamp) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    if io::stdout().is_terminal() {
        table.set_content_arrangement(ContentArrangement::Dynamic);
    }
    if !colour_is_wanted(&io::stdout()) {
        table.force_no_tty();
    }
    let headings = ["#", "NAME", "STATE", "PID", "UPTIME", "RESTARTS", "CPU", "MEMORY", "DETAIL"];
    table.set_header(headings.map(|heading| Cell::new(heading).add_attribute(Attribute::Bold)));
    for app in &status.apps {
        if app.instances.is_empty() {
            let idle = InstanceStatus { detail: Some("no instances".into()), ..InstanceStatus::default() };
            table.add_row(row(app, app.name.clone(), &idle, now));
        }
        table.add_rows(
            app.instances.iter().map(|instance| row(app, format!("{}.{}", app.name, instance.index), instance, now)),
        );
    }
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if !["NAME", "STATE", "DETAIL"].contains(&heading) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    let notes = status.apps.iter().flat_map(|app| app.notes.iter().map(move |note| format!("{}: {note}", app.name)));
    let notes = notes.chain(status.last_reload.error.iter().map(|error| format!("The last reload failed: {error}")));
    notes.fold(table.trim_fmt(), |text, note| text + "\n" + &inert(&note))
}

fn row(app: &AppStatus, name: String, instance: &InstanceStatus, now: Timestamp) -> [Cell; 9] {
    let or_dash = |text: Option<String>| Cell::new(text.as_deref().unwrap_or("-"));
    let colour = match instance.state {
        StateName::Running => Color::Green,
        StateName::Starting => Color::Yellow,
        StateName::Backoff => Color::Red,
        StateName::Stopped => Color::DarkGrey,
    };
    [
        Cell::new(app.number),
        Cell::new(name),
        Cell::new(instance.state.as_str()).fg(colour),
        or_dash(instance.pid.map(|pid| pid.to_string())),
        or_dash(instance.started_at.map(|start| roughly(now.since(start).max(std::time::Duration::from_secs(1))))),
        Cell::new(instance.restarts),
        or_dash(instance.cpu_percent.map(|percent| format!("{percent:.1}%"))),
        or_dash(instance.memory_bytes.map(|bytes| bytesize::ByteSize(bytes).display().si().to_string())),
        Cell::new(inert(instance.detail.as_deref().unwrap_or_default())),
    ]
}
