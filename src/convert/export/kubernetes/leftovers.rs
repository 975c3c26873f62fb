//! Notes on what the objects do not carry over.

use super::draft::Draft;
use crate::config::Survey;
use crate::convert::export::inherited::shell_variables;
use crate::plan::{PortMode, Signal};

/// By the start of a key's name.
const ADVICE: [(&[&str], &str); 10] = [
    (&["depends_on"], "pods start in any order, so let the app retry, or add an init container"),
    (&["essential"], "the end of one pod stops no other"),
    (&["stdout", "stderr", "log."], "output goes to the cluster's logs"),
    (&["watch"], "roll out a new image instead"),
    (&["on_event."], "alert on the cluster's events instead"),
    (&["limits", "umask"], "use the image's entry script"),
    (&["restart_schedule"], "run `kubectl rollout restart` from a CronJob"),
    (&["min_uptime", "restart_", "max_restarts"], "the kubelet has its own backoff"),
    (&["ok_exit_codes"], "only 0 counts as success"),
    (&["stop_signal", "stop_scope"], "the first process gets TERM, or the image's STOPSIGNAL"),
];

/// Comes last, and reports every key that nothing has answered for.
pub fn of_app(draft: &mut Draft) {
    let app = draft.app;
    if draft.name != app.name {
        draft.note(format!("its name in Kubernetes is {}", draft.name));
    }
    draft.answer(&["port_mode", "host"]);
    match app.launch.port.as_ref().map(|port| port.mode) {
        Some(PortMode::Activation { .. }) => draft.note("no socket is passed to a pod: the app must listen on PORT"),
        Some(PortMode::Increment) => draft.note("each pod has its own address, so all listen on the first port"),
        None if draft.port().is_none() && app.launch.shares_ports() && !app.launch.is_job => {
            draft.note("it has no Service: if it listens on a port, set `port`");
        }
        Some(PortMode::Shared | PortMode::Direct) | None => {}
    }
    // These may only spell out what Kubernetes does anyway.
    let idle = [
        ("stop_signal", app.stop.signal == Signal::TERM),
        ("ok_exit_codes", app.restart.ok_exit_codes == [0]),
        ("essential", !app.essential),
        ("watch", app.watch.is_none()),
    ];
    draft.unanswered.retain(|key| !idle.contains(&(key, true)));

    let mut groups: Vec<(Option<&str>, Vec<String>)> = Vec::new();
    for key in std::mem::take(&mut draft.unanswered) {
        let known = ADVICE.iter().find(|(starts, _)| starts.iter().any(|start| key.starts_with(start)));
        let (advice, key) = (known.map(|(_, advice)| *advice), format!("`{key}`"));
        match groups.iter_mut().find(|(other, _)| *other == advice) {
            Some((_, keys)) => keys.push(key),
            None => groups.push((advice, vec![key])),
        }
    }
    for (advice, keys) in groups {
        let verb = if keys.len() == 1 { "has" } else { "have" };
        let advice = advice.map_or_default(|advice| format!(": {advice}"));
        draft.note(format!("{} {verb} no counterpart{advice}", keys.join(", ")));
    }
}

pub fn of_file(Survey { plan, borrowed, .. }: &Survey) -> Vec<String> {
    let mut notes = Vec::new();
    if plan.settings != Default::default() {
        notes.push("the [procman] table has no counterpart: procman does not run in the pods".into());
    }
    let lists = [
        (borrowed, "the export holds the values that these have in your environment"),
        (&shell_variables(plan), "pods will not inherit these, so set them in `env`"),
    ];
    for (names, meaning) in lists.into_iter().filter(|(names, _)| !names.is_empty()) {
        notes.push(format!("{meaning}: {}", names.iter().map(String::as_str).collect::<Vec<_>>().join(", ")));
    }
    if plan.apps.iter().any(|app| app.launch.port.is_some()) {
        notes.push("apps must listen on all addresses, and reach each other by Service name, not by localhost".into());
    }
    notes
}
