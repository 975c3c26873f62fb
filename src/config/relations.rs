//! When an app runs: `depends_on`, jobs and schedules.

use super::Mode;
use super::findings::{Findings, Place, fault};
use super::reader::Reader;
use super::suggest;
use crate::plan::{App, Restart, Schedule};
use std::collections::HashMap;
use std::sync::Arc;

/// Where each app's `depends_on` is written.
pub type Places = HashMap<String, Place>;

pub fn is_job(reader: &Reader) -> bool {
    reader.boolean("oneshot").unwrap_or(false) || reader.field("schedule").is_some()
}

pub fn depends_on(reader: &Reader, own_name: &str) -> Box<[String]> {
    let mut names = reader.list("depends_on", |item| Some(reader.text(item)?.value)).unwrap_or_default();
    // What `[defaults]` asks of every app does not hold for that app itself.
    names.retain(|name| name != own_name || reader.is_own("depends_on"));
    names.sort_unstable();
    names.dedup();
    names.into()
}

/// `schedule` for a job, and `restart_schedule` for any other app.
pub fn schedule(reader: &Reader, is_job: bool) -> Option<Box<Schedule>> {
    let zone = reader.field("timezone").and_then(|field| {
        let zone = reader.text(&field)?;
        let fix = "use a name such as \"Europe/Paris\" or \"UTC\"; the names come from the tzdata package";
        match Schedule::zone(Some(&zone.value)) {
            None if reader.machine.mode != Mode::SyntaxOnly => {
                reader.fail(field.place, fault(format!("unknown time zone {}", zone.quoted()), fix))
            }
            known => known.map(|_| zone.value),
        }
    });
    if let Some(field) = reader.field("restart_schedule").filter(|_| is_job && reader.is_own("restart_schedule")) {
        reader
            .findings
            .error(field.place, fault("a job is not restarted", "use `schedule` alone to run it at those times"));
    }
    let field = reader.field(if is_job { "schedule" } else { "restart_schedule" })?;
    let text = reader.text(&field)?;
    let schedule = Schedule { line: text.value.trim().into(), zone };
    let complaint = match schedule.timetable() {
        Ok(timetable) if timetable.next_after(jiff::Timestamp::now()).is_some() => return Some(Box::new(schedule)),
        Ok(_) => "that time never comes".into(),
        Err(_) if text.value != text.spelled => "it is wrong once expanded".into(),
        Err(error) => error,
    };
    let fix = "write minute, hour, day of month, month and weekday, as in \"30 4 * * mon-fri\"";
    reader.fail(field.place, fault(format!("`{}` is not a valid cron line: {complaint}", field.key.name), fix))
}

pub fn check_options(app: &App, reader: &Reader) {
    let refuse = |key: &str, cause: &str, fix| {
        reader
            .field(key)
            .filter(|_| reader.is_own(key))
            .inspect(|field| reader.findings.error(field.place, fault(cause, fix)));
    };
    if app.launch.is_job {
        if reader.choice("restart", &[true, false, false]) == Some(true) {
            refuse(
                "restart",
                "a job that always restarts would never end",
                "use \"on-failure\" to retry it, or remove this",
            );
        }
        for key in ["ready.http", "ready.tcp", "ready.command", "ready.log", "ready.notify"] {
            refuse(key, "a job is never ready: others wait for it to succeed", "remove this");
        }
    }
    if app.essential && app.launch.is_job && app.schedule.is_some() {
        refuse("essential", "a scheduled job ends after every run, and procman would with it", "remove this");
    }
    if app.essential && app.restart.when == Restart::Always && app.restart.max_restarts.is_none() {
        let cause = "an app that always restarts never stops for good, so `essential` has no effect";
        reader.field("essential").inspect(|field| {
            reader.findings.warn(field.place, fault(cause, "set `max_restarts`, or remove `restart`"))
        });
    }
}

pub fn check_dependencies(apps: &[Arc<App>], places: &Places, findings: &Findings) {
    if places.is_empty() {
        return;
    }
    let numbers: HashMap<&str, usize> =
        apps.iter().enumerate().map(|(number, app)| (app.name.as_str(), number)).collect();
    let mut suggestions_left = 20;
    for (app, name) in apps.iter().flat_map(|app| app.depends_on.iter().map(move |name| (app, name))) {
        let cause = |what| format!("`{}` depends on `{}`, which {what}", app.name, suggest::shorten(name));
        let fault = match numbers.get(name.as_str()).map(|&number| &apps[number]) {
            Some(other) if other.launch.is_job && other.schedule.is_some() => {
                fault(cause("runs only on a schedule"), "depend on a `oneshot` job")
            }
            Some(_) => continue,
            None => {
                suggestions_left -= 1;
                let nearest = (suggestions_left >= 0)
                    .then(|| suggest::nearest(name, apps.iter().map(|app| app.name.as_str())))
                    .flatten();
                fault(
                    cause("is not an app"),
                    nearest.map_or("add it, or remove it here".into(), |name| format!("did you mean `{name}`?")),
                )
            }
        };
        findings.error(places[&app.name], fault);
    }
    let edges: Vec<Vec<usize>> = apps
        .iter()
        .map(|app| app.depends_on.iter().filter_map(|name| numbers.get(name.as_str()).copied()).collect())
        .collect();
    for cycle in cycles(&edges) {
        let path: Vec<&str> = cycle.iter().chain(&cycle[..1]).map(|&number| apps[number].name.as_str()).collect();
        let cause = format!("these apps wait for each other: {}", path.join(" -> "));
        findings.error(places[path[0]], fault(cause, "remove one of these dependencies"));
    }
}

/// One cycle for each walk that meets its own trail, so that cost stays linear.
fn cycles(edges: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let (mut is_seen, mut is_on_trail) = (vec![false; edges.len()], vec![false; edges.len()]);
    let mut cycles = Vec::new();
    for start in 0..edges.len() {
        let mut trail: Vec<(usize, usize)> = Vec::new();
        let mut next = Some(start);
        loop {
            match next {
                Some(app) if is_on_trail[app] => {
                    cycles.push(trail.iter().map(|&(app, _)| app).skip_while(|&other| other != app).collect());
                    trail.drain(..).for_each(|(app, _)| is_on_trail[app] = false);
                }
                Some(app) if !is_seen[app] => {
                    (is_seen[app], is_on_trail[app]) = (true, true);
                    trail.push((app, 0));
                }
                Some(_) => {}
                None => trail.pop().into_iter().for_each(|(app, _)| is_on_trail[app] = false),
            }
            let Some((app, tried)) = trail.last_mut() else { break };
            next = edges[*app].get(*tried).copied();
            *tried += 1;
        }
    }
    cycles
}
