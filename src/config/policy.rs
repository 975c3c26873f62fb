//! The keys that say how an app is looked after.

use super::Mode;
use super::findings::fault;
use super::machine::Entry;
use super::reader::Reader;
use crate::plan::{LogFormat, LogPolicy, Restart, RestartPolicy, RolloutPolicy, Rotation, Scope, StopPolicy, Template};
use std::path::{Path, PathBuf};

pub fn restart(reader: &Reader) -> RestartPolicy {
    let usual = RestartPolicy::default();
    let codes = reader.list("ok_exit_codes", |item| reader.parse(item, |text| text.parse().ok()));
    let mut ok_exit_codes = codes.unwrap_or(usual.ok_exit_codes);
    ok_exit_codes.sort_unstable();
    ok_exit_codes.dedup();
    let delay = reader.duration("restart_delay");
    RestartPolicy {
        when: reader.choice("restart", &[Restart::Always, Restart::OnFailure, Restart::Never]).unwrap_or(usual.when),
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
    }
}

pub fn rollout(reader: &Reader) -> RolloutPolicy {
    let usual = RolloutPolicy::default();
    RolloutPolicy { soak: reader.duration("rollout_soak").unwrap_or(usual.soak), ..usual }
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
    reader.path_text(&path, text.place).map(Template::from)
}
