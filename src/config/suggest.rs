//! What the author of an unknown key or a line of broken TOML probably meant. Pure.

use super::findings::{Fault, fault};
use super::keys::{self, Table};
use toml::de::DeValue;

/// procman's key, then what pm2, supervisord and others call it. Each is in [`normalise`]d form.
const OTHER_SPELLINGS: &[(&str, &[&str])] = &[
    ("command", &["script", "cmd", "exec", "run", "exec_start", "program"]),
    ("args", &["arguments", "script_args"]),
    ("interpreter", &["exec_interpreter", "interpreter_args", "node_args"]),
    ("cwd", &["directory", "dir", "working_dir", "working_directory", "workdir"]),
    ("env", &["environment", "env_production", "env_development", "env_staging"]),
    ("env_file", &["dotenv", "environment_file"]),
    ("inherit_env", &["filter_env"]),
    ("user", &["uid"]),
    ("group", &["gid"]),
    ("limits", &["minfds", "minprocs", "ulimits"]),
    ("instances", &["numprocs", "replicas", "count", "exec_mode"]),
    ("port_mode", &["increment_var"]),
    ("restart", &["autorestart", "auto_restart"]),
    ("ok_exit_codes", &["exitcodes", "stop_exit_codes"]),
    ("min_uptime", &["startsecs"]),
    ("restart_delay", &["exp_backoff_restart_delay"]),
    ("max_restarts", &["startretries"]),
    ("stop_signal", &["stopsignal", "kill_signal"]),
    ("stop_timeout", &["stopwaitsecs", "kill_timeout"]),
    ("stop_scope", &["stopasgroup", "killasgroup", "treekill"]),
    ("max_memory", &["max_memory_restart"]),
    ("restart_schedule", &["cron_restart"]),
    ("schedule", &["cron"]),
    ("depends_on", &["priority", "after", "requires", "needs"]),
    ("health.command", &["healthcheck", "health_check"]),
    ("ready.notify", &["wait_ready"]),
    ("ready.timeout", &["listen_timeout"]),
    ("watch_ignore", &["ignore_watch", "watchignore", "watchignorepatterns"]),
    ("watch_poll", &["watch_options"]),
    ("stdout", &["out_file", "output", "out", "log", "log_file", "logfile", "stdout_logfile"]),
    ("stderr", &["error_file", "err_file", "error", "stderr_logfile"]),
    ("log.format", &["time", "log_date_format", "log_type"]),
    ("log.max_size", &["stdout_logfile_maxbytes", "stderr_logfile_maxbytes"]),
    ("log.keep", &["stdout_logfile_backups", "stderr_logfile_backups"]),
    ("pid_file", &["pidfile"]),
    ("procman", &["supervisord"]),
];

/// Other tools' app keys that need no key here.
const NEEDLESS: &[(&[&str], &str)] = &[
    (&["name", "process_name"], "an app is named by its table: `[apps.NAME]`"),
    (&["redirect_stderr"], "remove it: error output goes with `stdout` unless `stderr` is set"),
    (&["merge_logs", "combine_logs"], "remove it: instances share a log unless its path has `${PROCMAN_INSTANCE}`"),
    (&["instance_var"], "name the variable yourself: `env.NAME = \"${PROCMAN_INSTANCE}\"`"),
];

pub const APP_TABLE: &str = "give each app a table of its own: `[apps.web]`, then `command = \"...\"`";

/// Named values and keys are compared in this form.
pub fn normalise(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('-', "_")
}

/// The problem, and the key of this table that was probably meant.
pub fn unknown_key(table: Table, name: &str, value: &DeValue) -> (Fault, Option<&'static str>) {
    let unknown = |fix: String| fault(format!("unknown key `{}`", shorten(name)), fix);
    let plain = normalise(name);
    let holds_apps = ["app", "program", "programs", "process", "processes", "service", "services"];
    if table == Table::Top && holds_apps.contains(&plain.as_str()) {
        return (unknown(APP_TABLE.into()), Some("apps"));
    }
    let spelled = OTHER_SPELLINGS.iter().find(|(_, others)| others.contains(&plain.as_str()));
    if let Some(key) = spelled.and_then(|(ours, _)| keys::find(table, ours)) {
        return (unknown(format!("procman uses `{}`, which takes {}", key.name, key.kind.describe())), Some(key.name));
    }
    if let Some((_, fix)) = NEEDLESS.iter().find(|(names, _)| table == Table::App && names.contains(&plain.as_str())) {
        return (unknown(fix.to_string()), None);
    }
    if let Some(key) = keys::KEYS.iter().find(|key| key.name == plain && key.section.table() != table) {
        let home = match key.section.table() {
            Table::Top => "at the top of the file, above every `[table]` line",
            Table::Procman => "under `[procman]`",
            Table::App => "under `[apps.NAME]` or `[defaults]`",
        };
        return (unknown(format!("`{}` belongs {home}", key.name)), None);
    }
    if table == Table::Top && value.get("command").is_some() {
        return (unknown(format!("for an app, write `[apps.{}]`", shorten(name))), Some("apps"));
    }
    let in_group = |key: &&keys::Key| key.name.rsplit('.').next() == Some(&plain);
    let grouped = keys::of(table).find(in_group).map(|key| key.name);
    match grouped.or_else(|| nearest(name, keys::of(table).map(|key| key.name))) {
        Some(key) => (unknown(format!("did you mean `{key}`?")), Some(key)),
        None if table == Table::App && !name.contains(char::is_lowercase) => {
            (unknown(format!("for an environment variable, write `env.{}`", shorten(name))), None)
        }
        None => (unknown("remove it, or look it up in procman.toml(5)".into()), None),
    }
}

/// The candidate that `name` could be a slip of the hand for.
pub fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = normalise(&shorten(name));
    let allowed = name.len().div_ceil(3);
    candidates
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&name, candidate), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// A fix for the TOML parser's `message` about the text that starts with `rest`.
pub fn syntax_fix(message: &str, rest: &str, is_ini: bool) -> &'static str {
    let says = |words: &str| message.contains(words);
    if rest.starts_with(['“', '”', '‘', '’']) {
        "replace the curly quotes with straight ones"
    } else if rest.starts_with(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "replace this special space with a plain one"
    } else if rest.starts_with(';') || rest.starts_with("//") {
        "start a comment with `#`"
    } else if says("carriage return") {
        "save the file with LF or CRLF line endings"
    } else if says("duplicate") {
        "remove or rename one of the two"
    } else if says("escape") {
        "double the backslash, or put the value in single quotes"
    } else if says("leading zero") || says("must be quoted") || says("invalid float") || says("invalid boolean") {
        "put text in quotes, as in `key = \"text\"`; `true` and `false` are in lower case"
    } else if says("string") {
        "close the quote on the same line, or use `\"\"\"` around several lines"
    } else if is_ini {
        "for supervisord's `[program:web]`, write `[apps.web]`, and put text values in quotes"
    } else {
        "each line is `key = value` or a `[table]` name, with text in quotes"
    }
}

/// Keeps a message short, whatever the file holds.
pub fn shorten(text: &str) -> String {
    const MAX_CHARS: usize = 80;
    text.char_indices().nth(MAX_CHARS).map_or_else(|| text.into(), |(end, _)| format!("{}...", &text[..end]))
}
