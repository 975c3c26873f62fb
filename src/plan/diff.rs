//! What differs between two definitions of an app, by the file's key names. It never holds a value.

use super::{App, Settings, Template};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// Keys that take new processes.
    pub launch: Vec<String>,
    /// Keys that apply to running instances.
    pub policy: Vec<String>,
    /// The old and the new count.
    pub instances: Option<(u32, u32)>,
}

/// What a reload does to one app, or to the settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Change {
    Add {
        app: String,
        instances: u32,
        starts: bool,
    },
    Remove {
        app: String,
    },
    /// `refusal` says why the edit will not be tried.
    Edit {
        app: String,
        difference: Difference,
        refusal: Option<String>,
    },
    Settings {
        keys: Vec<String>,
    },
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Add { app, .. } => write!(f, "{app} added"),
            Self::Settings { keys } => write!(f, "[procman] changed ({})", keys.join(", ")),
            Self::Remove { app } => write!(f, "{app} removed"),
            Self::Edit { app, difference: Difference { launch, policy, instances }, .. } => {
                let instances = instances.map(|(old, new)| format!("instances {old} to {new}"));
                let keys: Vec<&str> = launch.iter().chain(policy).chain(&instances).map(String::as_str).collect();
                write!(f, "{app} changed ({})", keys.join(", "))
            }
        }
    }
}

/// Names the keys whose fields differ.
macro_rules! differing {
    ($old:expr, $new:expr, $($key:literal: $($field:ident).+),+ $(,)?) => {
        [$(($key, $old.$($field).+ != $new.$($field).+)),+]
            .into_iter()
            .filter(|(_, differs)| *differs)
            .map(|(key, _)| String::from(key))
    };
}

impl Difference {
    pub fn between(old: &App, new: &App) -> Self {
        let launch = differing!(old.launch, new.launch,
            "command": command,
            "args": args,
            "interpreter": interpreter,
            "cwd": cwd,
            "inherit_env": inherit_env,
            "user": account,
            "umask": umask,
            "limits": limits,
            "stdin": stdin,
            "port": port,
            "port_mode": node,
            "oneshot": is_job,
            "ready.notify": notifies,
            "user or env_file": obstacle,
        );
        let policy = differing!(old, new,
            "autostart": autostart,
            "restart": restart.when,
            "ok_exit_codes": restart.ok_exit_codes,
            "min_uptime": restart.min_uptime,
            "restart_delay": restart.delay,
            "restart_delay_max": restart.delay_max,
            "max_restarts": restart.max_restarts,
            "restart_window": restart.window,
            "stop_signal": stop.signal,
            "stop_timeout": stop.timeout,
            "stop_scope": stop.scope,
            "drain_timeout": stop.drain_timeout,
            "rollout": rollout.order,
            "rollout_soak": rollout.soak,
            "balance": balance,
            "ready": ready,
            "health": health,
            "max_memory": max_memory,
            "depends_on": depends_on,
            "essential": essential,
            "schedule": schedule,
            "on_event": hooks,
            "watch": watch,
            "stdout": logs.stdout,
            "stderr": logs.stderr,
            "log.format": logs.format,
            "log.max_size": logs.rotation.max_size,
            "log.keep": logs.rotation.keep,
        );
        Self {
            launch: launch.chain(differing_variables(&old.launch.env, &new.launch.env)).collect(),
            policy: policy.collect(),
            instances: Some((old.instances, new.instances)).filter(|(old, new)| old != new),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Settings {
    pub fn change_to(&self, new: &Self) -> Option<Change> {
        let keys: Vec<String> =
            differing!(self, new, "pid_file": pid_file, "log_file": log_file, "metrics": metrics).collect();
        (!keys.is_empty()).then_some(Change::Settings { keys })
    }
}

fn differing_variables(old: &[(String, Template)], new: &[(String, Template)]) -> Vec<String> {
    if old == new {
        return Vec::new();
    }
    let [old, new] = [old, new].map(|env| env.iter().map(|(name, value)| (name, value)).collect::<BTreeMap<_, _>>());
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    names.into_iter().filter(|&name| old.get(name) != new.get(name)).map(|name| format!("env.{name}")).collect()
}
