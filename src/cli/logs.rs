//! `procman logs`.

use super::error::Result;
use super::remote::Remote;
use crate::config::inert;
use crate::logs::read::{Audience, Extent, Feed, Feeds, Printer, Reader};
use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

#[derive(clap::Args, Debug)]
#[command(after_help = "\
Examples:
  procman logs -f              Follow every app
  procman logs web.2 -n 100    The last 100 lines of one instance
  procman logs --since 10m     All of the last ten minutes")]
pub struct Args {
    /// Apps or instances [default: all]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// Keep printing lines as they are written
    #[arg(short, long)]
    follow: bool,
    /// Start this many lines back [default: 20, or no limit with --since]
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<u64>,
    /// Leave out what is older than this, such as 90s or "1h 30m"
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
}

pub fn run(remote: &Remote, args: &Args) -> Result {
    let Feeds { readable, mut remarks } = feeds(remote, &args.targets)?;
    for Feed { shown, .. } in readable.iter().filter(|feed| feed.is_raw && args.since.is_some()) {
        remarks.insert(format!("--since cannot apply to {shown}, which has no times; log.format = \"time\" adds them"));
    }
    remarks.iter().for_each(|remark| eprintln!("note: {}", inert(remark)));
    if readable.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let now = SystemTime::now();
    let since = args.since.map(|span| now - span.min(now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()));
    let mut printer = Printer::on_stdout();
    read(readable, Extent { lines: args.lines, since, reach: None }, args.follow, &mut printer)?;
    Ok(ExitCode::from(u8::from(printer.has_had_trouble)))
}

pub(super) fn feeds(remote: &Remote, targets: &[String]) -> Result<Feeds> {
    let definitions = remote.definitions(targets)?;
    Ok(Feeds::of(remote.place().logs(), definitions.iter().map(|definition| (&*definition.app, definition.index))))
}

pub(super) fn read(feeds: Vec<Feed>, extent: Extent, follow: bool, audience: &mut impl Audience) -> io::Result<()> {
    let reader = Reader::open(feeds, extent, audience);
    if follow { reader.follow(io::stdout().as_fd()) } else { reader.show() }
}
