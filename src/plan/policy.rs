//! How an app is looked after. A difference here is applied to its running instances.
//! Each `Default` is the file's default.

use super::{Signal, Template};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestartPolicy {
    pub when: Restart,
    /// Sorted.
    pub ok_exit_codes: Vec<u8>,
    pub min_uptime: Duration,
    /// Set by the file, it applies to every exit. Otherwise [`Self::DEFAULT_DELAY`] applies to
    /// repeated bad runs alone.
    pub delay: Option<Duration>,
    pub delay_max: Duration,
    pub max_restarts: Option<u32>,
    pub window: Duration,
}

impl RestartPolicy {
    pub const DEFAULT_DELAY: Duration = Duration::from_millis(100);
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self {
            when: Restart::Always,
            ok_exit_codes: vec![0],
            min_uptime: Duration::from_secs(1),
            delay: None,
            delay_max: Duration::from_secs(30),
            max_restarts: None,
            window: Duration::from_secs(300),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Restart {
    Always,
    OnFailure,
    Never,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StopPolicy {
    pub signal: Signal,
    pub timeout: Duration,
    pub scope: Scope,
    pub drain_timeout: Duration,
}

impl Default for StopPolicy {
    fn default() -> Self {
        Self {
            signal: Signal::TERM,
            timeout: Duration::from_secs(10),
            scope: Scope::Main,
            drain_timeout: Duration::from_secs(5),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scope {
    Main,
    Tree,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RolloutPolicy {
    pub order: RolloutOrder,
    pub soak: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RolloutOrder {
    /// Start-first for several instances that share a port, which for Node shows only once they run.
    Automatic,
    StartFirst,
    StopFirst,
}

impl Default for RolloutPolicy {
    fn default() -> Self {
        Self { order: RolloutOrder::Automatic, soak: Duration::from_secs(2) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogPolicy {
    /// An absolute path. `None` is procman's own choice: a file in its home, the console, or both.
    pub stdout: Option<Template>,
    /// `None` follows `stdout`.
    pub stderr: Option<Template>,
    /// `None` is raw for a named path and timed otherwise.
    pub format: Option<LogFormat>,
    pub rotation: Rotation,
}

impl Default for LogPolicy {
    fn default() -> Self {
        let rotation = Rotation { max_size: Some(50_000_000), keep: 10 };
        Self { stdout: None, stderr: None, format: None, rotation }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LogFormat {
    Raw,
    Time,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rotation {
    /// `None` never rotates.
    pub max_size: Option<u64>,
    /// How many rotated files stay beside the current one.
    pub keep: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Balance {
    #[default]
    Random,
    Client,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchPolicy {
    /// Absolute. Where `paths` and `ignore` start.
    pub base: std::path::PathBuf,
    /// Files, folders and globs. `.` is the base.
    pub paths: Vec<String>,
    /// In the syntax of `.gitignore`.
    pub ignore: Vec<String>,
    pub delay: Duration,
    pub poll: Option<Duration>,
}

impl WatchPolicy {
    pub const DEFAULT_DELAY: Duration = Duration::from_millis(100);

    /// Cuts an entry of `paths` into the path that it names and the glob below that.
    pub fn split(entry: &str) -> (&str, Option<&str>) {
        let Some(wildcard) = entry.find(['*', '?', '[', '{']) else { return (entry, None) };
        let (named, glob) = entry.split_at(entry[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        (named, Some(glob.trim_end_matches('/')))
    }
}
