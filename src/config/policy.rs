//! The keys that say how an app is looked after.

use super::Mode;
use super::findings::fault;
use super::machine::Entry;
use super::reader::{Reader, Text};
use crate::plan::{
    LogFormat, LogPolicy, Restart, RestartPolicy, RolloutOrder, RolloutPolicy, Rotation, Scope, StopPolicy, Template,
    WatchPolicy,
};
use std::path::{Path, PathBuf};

pub fn restart(reader: &Reader, is_job: bool, is_essential: bool) -> RestartPolicy {
    let usual = RestartPolicy::default();
    let codes = reader.list("ok_exit_codes", |item| reader.parse(item, |text| text.parse().ok()));
    let mut ok_exit_codes = codes.unwrap_or(usual.ok_exit_codes);
    ok_exit_codes.sort_unstable();
    ok_exit_codes.dedup();
    let delay = reader.duration("restart_delay");
    let when = reader.choice("restart", &[Restart::Always, Restart::OnFailure, Restart::Never]);
    // A job may get `"always"` from `[defaults]`.
    let when = when.filter(|&when| !(is_job && when == Restart::Always)).unwrap_or(if is_job || is_essential {
        Restart::Never
    } else {
        usual.when
    });
    RestartPolicy {
        when,
        ok_exit_codes,
        min_uptime: reader.duration("min_uptime").unwrap_or(usual.min_uptime),
        delay,
        delay_max: reader.duration("restart_delay_max").unwrap_or(usual.delay_max).max(delay.unwrap_or_default()),
        max_restarts: reader.parsed("max_restarts"),
        window: reader.duration("restart_window").unwrap_or(usual.window),
    }
}

pub fn stop(reader: &Reader, shell_stays: bool) -> StopPolicy {
    let usual = StopPolicy::default();
    // A shell does not pass signals on.
    let usual_scope = if shell_stays { Scope::Tree } else { usual.scope };
    StopPolicy {
        signal: reader.parsed("stop_signal").unwrap_or(usual.signal),
        timeout: reader.duration("stop_timeout").unwrap_or(usual.timeout),
        scope: reader.choice("stop_scope", &[Scope::Main, Scope::Tree]).unwrap_or(usual_scope),
        drain_timeout: reader.duration("drain_timeout").unwrap_or(usual.drain_timeout),
    }
}

pub fn rollout(reader: &Reader) -> RolloutPolicy {
    let usual = RolloutPolicy::default();
    RolloutPolicy {
        order: reader.choice("rollout", &[RolloutOrder::StartFirst, RolloutOrder::StopFirst]).unwrap_or(usual.order),
        soak: reader.duration("rollout_soak").unwrap_or(usual.soak),
    }
}

pub fn watch(reader: &Reader, base: &Path) -> Option<Box<WatchPolicy>> {
    let ignore = reader.list("watch_ignore", |item| ignore_pattern(reader, reader.text(item)?)).unwrap_or_default();
    let (delay, poll) = (reader.duration("watch_delay"), reader.positive_duration("watch_poll"));
    let field = reader.field("watch")?;
    let switch = field.value.as_bool().or_else(|| super::values::boolean(field.value.as_str()?));
    let paths = match switch {
        Some(is_on) => is_on.then(|| vec![".".into()])?,
        None => {
            reader.list("watch", |item| watched_path(reader, reader.same_for_all(item, reader.path(item)?)?, base))?
        }
    };
    if base.as_os_str().as_encoded_bytes().contains(&0) {
        let cause = "`watch` starts from `cwd`, which differs between instances";
        return reader.fail(field.place, fault(cause, "give all instances the same `cwd`"));
    }
    let delay = delay.unwrap_or(WatchPolicy::DEFAULT_DELAY);
    (!paths.is_empty()).then(|| Box::new(WatchPolicy { base: base.into(), paths, ignore, delay, poll }))
}

fn watched_path(reader: &Reader, text: Text, base: &Path) -> Option<String> {
    let (named, glob) = WatchPolicy::split(&text.value);
    if text.value.starts_with('!') {
        return reader.fail(text.place, fault("`watch` takes no `!`", "put what must not count in `watch_ignore`"));
    }
    if let Some(Err(error)) = glob.map(globset::Glob::new) {
        return bad_glob(reader, &text, error.kind());
    }
    if reader.machine.mode == Mode::Check && reader.machine.entry(&base.join(named)) == Entry::Missing {
        let what = if glob.is_some() { "starts in a folder that does not exist" } else { "does not exist" };
        let fix = "correct the path, unless it appears later: it is watched from then on";
        reader.findings.warn(text.place, fault(format!("the watched path {} {what}", text.quoted()), fix));
    }
    Some(text.value)
}

fn ignore_pattern(reader: &Reader, text: Text) -> Option<String> {
    match globset::Glob::new(&text.value) {
        Ok(_) => Some(text.value),
        Err(error) => bad_glob(reader, &text, error.kind()),
    }
}

fn bad_glob(reader: &Reader, text: &Text, kind: &globset::ErrorKind) -> Option<String> {
    // The error may quote characters of a variable's value.
    let detail = if text.value == text.spelled { format!(": {kind}") } else { String::new() };
    let fix = "correct it; `[[]` and `[{]` match a bracket and a brace";
    reader.fail(text.place, fault(format!("{} is not a valid glob{detail}", text.quoted()), fix))
}

pub fn logs(reader: &Reader, base: &Path) -> LogPolicy {
    let usual = LogPolicy::default().rotation;
    LogPolicy {
        stdout: log_path(reader, "stdout", base),
        stderr: log_path(reader, "stderr", base),
        format: reader.choice("log.format", &[LogFormat::Raw, LogFormat::Time, LogFormat::Json]),
        rotation: Rotation {
            max_size: reader.size("log.max_size").unwrap_or(usual.max_size),
            keep: reader.parsed("log.keep").unwrap_or(usual.keep),
        },
    }
}

/// Links in the path are left for whoever opens it: `/dev/stdout` is one.
fn log_path(reader: &Reader, name: &str, base: &Path) -> Option<Template> {
    let text = reader.path(&reader.field(name)?)?;
    let path: PathBuf = base.join(&text.value).components().collect();
    if text.value.ends_with('/') || (reader.machine.mode == Mode::Check && reader.machine.entry(&path) == Entry::Folder)
    {
        return reader.fail(text.place, fault(format!("`{name}` names a folder"), "add the name of the log file"));
    }
    let is_in_the_way = |folder| matches!(reader.machine.entry(folder), Entry::File { .. } | Entry::Special);
    if reader.machine.mode == Mode::Check && path.ancestors().skip(1).any(is_in_the_way) {
        return reader
            .fail(text.place, fault(format!("the path of `{name}` leads through a file"), "put the log in a folder"));
    }
    let path = Template::from(reader.path_text(&path, text.place)?);
    // A relative path also holds whatever `cwd` does.
    let cwd = reader.field("cwd").filter(|_| !text.value.starts_with('/')).and_then(|field| reader.spelled(&field));
    let spelled = cwd.map_or(text.spelled.clone(), |cwd| format!("{cwd}/{}", text.spelled));
    reader.note_spelling(&path, &Text { spelled, ..text });
    Some(path)
}
