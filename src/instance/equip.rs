//! One launch: gathering the pipes, sockets and variables that the child needs, and making it.

use super::launch::{Extras, Recipe};
use super::thread::{Start, Surroundings};
use crate::logs::{Capture, LineListener};
use crate::os::spawn::Capturing;
use crate::os::{describe, descriptors, systemd};
use crate::plan::{Node, Port, PortMode, ReadySign, Stdin, log_pattern};
use crate::ports::Notice;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

pub fn launch(surroundings: &Surroundings, start: &Start, recipe: &Recipe) -> Result<(i32, Arc<Capture>), String> {
    let Surroundings { spawner, logs, preloads, .. } = surroundings;
    let Start { unit, index, app, record, outlet, tenant, .. } = start;
    let launch = &app.launch;
    if let Some(obstacle) = &launch.obstacle {
        return Err(obstacle.clone());
    }
    let cannot = |what: &'static str| move |error: io::Error| format!("cannot {what}: {}", describe(&error));
    let pipes =
        logs.pipes(*unit, launch.account.as_ref().map(|account| account.uid)).map_err(cannot("make its pipes"))?;
    let stdin =
        (launch.stdin == Stdin::Open).then(descriptors::endless_pipe).transpose().map_err(cannot("make its pipes"))?;
    let mut sockets = Vec::new();
    let mut extras = Extras::default();
    if let Some(tenant) = tenant {
        if let Some(Port { number, mode: PortMode::Activation { host } }) = launch.port {
            sockets.push(tenant.activate((host, number).into()).map_err(cannot("listen"))?);
            extras.variables.extend(["LISTEN_FDS=1".into(), format!("LISTEN_FDNAMES={}", app.name).into()]);
            extras.has_listen_pid = true;
        }
        if launch.node.is_some() {
            extras.variables.push(format!("NODE_CHANNEL_FD={}", 3 + sockets.len()).into());
            sockets.push(tenant.open_channel().map_err(cannot("make Node's channel"))?);
        }
        if launch.notifies {
            extras.variables.push(format!("NOTIFY_SOCKET={}", systemd::socket_name(surroundings.table)).into());
        }
        let hands_over = launch.node == Some(Node::Handover);
        match launch.shares_ports().then(|| preloads.variables(recipe.variable(app, "NODE_OPTIONS"), hands_over)) {
            Some(Err(error)) if hands_over && app.instances > 1 => {
                return Err(cannot("write the script that shares Node's ports")(error));
            }
            variables => extras.variables.extend(variables.and_then(Result::ok).unwrap_or_default()),
        }
        if !hands_over && launch.port.as_ref().is_some_and(|port| port.mode == PortMode::Shared) {
            extras.capturing = if app.instances > 1 { Capturing::Required } else { Capturing::IfPossible };
        }
    }
    let standard = [stdin.as_ref().map_or(spawner.null(), AsFd::as_fd), pipes.stdout(), pipes.stderr()];
    let descriptors: Vec<BorrowedFd> = standard.into_iter().chain(sockets.iter().map(AsFd::as_fd)).collect();
    let child = recipe.spawn(spawner, record, app, &descriptors, &extras)?;
    match (child.capture, tenant) {
        (Some(Ok(listener)), Some(tenant)) => tenant.attach_filter(listener),
        (Some(Err(errno)), _) => {
            log::warn!("{}.{index} binds its port by itself: {}", app.name, super::launch::why_no_capture(errno))
        }
        _ => {}
    }
    Ok((child.pid, logs.attach(outlet, pipes.into_readers(), line_listener(start))))
}

/// For `ready.log`.
pub fn line_listener(Start { app, mailbox, .. }: &Start) -> Option<LineListener> {
    let ReadySign::Log(pattern) = app.ready.sign.as_deref()? else { return None };
    let (pattern, mailbox) = (log_pattern(pattern).ok()?, mailbox.clone());
    Some(Box::new(move |line| pattern.is_match(line).then(|| mailbox.notify(Notice::PassedCheck)).is_some()))
}
