//! `procman events`.

use super::error::Result;
use super::remote::Remote;
use crate::logs::colour_is_wanted;
use crate::logs::read::{Audience, Extent, Feed, Line, Printer, Writers, plain};
use crate::report::Event;
use std::collections::HashMap;
use std::io;
use std::process::ExitCode;

#[derive(clap::Args, Debug)]
#[command(after_help = "\
Examples:
  procman events web           Why web last started and stopped
  procman events -f --json     Feed every event to another program")]
pub struct Args {
    /// Apps or instances; deleted ones by their exact names [default: all, and the supervisor's own events]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// Keep printing events as they happen
    #[arg(short, long)]
    follow: bool,
    /// Start this many events back
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    lines: u64,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(remote: &Remote, args: &Args) -> Result {
    let path = remote.place().events();
    let writers = (!args.targets.is_empty()).then(|| writers_of(remote, &args.targets)).transpose()?;
    if writers.is_none() && !path.exists() {
        // A mistyped -c must not pass for an uneventful file.
        remote.definitions(&[])?;
    }
    let is_coloured = colour_is_wanted(&io::stdout());
    let mut teller = Teller { printer: Printer::on_stdout(), as_json: args.json, is_coloured };
    let extent = Extent { lines: Some(args.lines), ..Extent::default() };
    super::logs::read(vec![Feed::of_events(path, writers)], extent, args.follow, None, &mut teller)?;
    Ok(ExitCode::from(u8::from(teller.printer.has_had_trouble)))
}

/// A target may also be an app or instance that is gone, if it has left events.
fn writers_of(remote: &Remote, targets: &[String]) -> Result<Writers> {
    let mut writers = Writers::default();
    let definitions = remote.definitions(targets).or_else(|error| {
        let (mut past, mut definitions) = (Past::default(), Vec::new());
        if error.is_silent() {
            return Err(error);
        }
        let all = Extent { lines: Some(u64::MAX), ..Extent::default() };
        super::logs::read(vec![Feed::of_events(remote.place().events(), None)], all, false, None, &mut past)?;
        for target in targets.chunks(1) {
            match (remote.definitions(target), past.0.get(&target[0])) {
                (Err(_), Some((app, index))) => writers.add(app, *index),
                (present, _) => definitions.extend(present?),
            }
        }
        Ok(definitions)
    })?;
    definitions.iter().for_each(|definition| writers.add(&definition.app.name, definition.index));
    Ok(writers)
}

/// The apps and instances that have events, by the target that names each.
#[derive(Default)]
struct Past(HashMap<String, (String, Option<u32>)>);

impl Audience for Past {
    fn line(&mut self, _: &Feed, line: &Line) -> io::Result<()> {
        if let Some(app) = line.app {
            self.0.insert(app.into(), (app.into(), None));
            self.0.extend(line.index.map(|index| (format!("{app}.{index}"), (app.into(), Some(index)))));
        }
        Ok(())
    }

    /// The reading that follows meets the same trouble, and reports it.
    fn trouble(&mut self, _: String) {}

    fn pause(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Teller {
    printer: Printer,
    as_json: bool,
    is_coloured: bool,
}

impl Audience for Teller {
    fn line(&mut self, _: &Feed, line: &Line) -> io::Result<()> {
        // A full disk may have torn a line.
        let Ok(event) = serde_json::from_slice::<Event>(&line.text) else { return Ok(()) };
        if self.as_json {
            return self.printer.print(&line.text);
        }
        let story = event.to_string();
        let mut story = story.lines().map(|line| plain(line.as_bytes()));
        let (time, headline) = (event.time, story.next().unwrap_or_default());
        let headline = match (self.is_coloured, event.what.is_trouble()) {
            (true, true) => format!("\x1b[2m{time}\x1b[0;31m {headline}\x1b[0m"),
            (true, false) => format!("\x1b[2m{time}\x1b[0m {headline}"),
            (false, _) => format!("{time} {headline}"),
        };
        let output = event.output.iter().map(|line| format!("| {}", plain(line.as_bytes())));
        self.printer.print(headline.as_bytes())?;
        story.chain(output).try_for_each(|line| self.printer.print(format!("    {line}").as_bytes()))
    }

    fn trouble(&mut self, message: String) {
        self.printer.trouble(message);
    }

    fn pause(&mut self) -> io::Result<()> {
        self.printer.pause()
    }
}
