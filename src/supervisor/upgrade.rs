//! `procman upgrade`: a takeover on purpose, by the program that is now on disk.

use super::handover;
use super::queue::{Caller, Update};
use super::{Message, Supervisor};
use crate::control::Reply;
use crate::os::describe;
use crate::os::succession::RESUME_VARIABLE;
use crossbeam_channel::Receiver;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

/// What the new program prints if it has read the records. A program that merely exits 0 is not procman.
const CONSENT: &str = "procman can take over\n";
const PATIENCE_MILLISECONDS: u16 = 10_000;
const REST_PATIENCE: Duration = Duration::from_secs(2);

/// The new program's side: reads the records on standard input.
pub fn give_consent() -> u8 {
    let outcome = handover::try_reading(io::stdin().lock());
    let _ = io::stdout().write_all(outcome.as_ref().map_or_else(String::as_bytes, |()| CONSENT.as_bytes()));
    outcome.is_err().into()
}

impl Supervisor {
    pub(super) fn ask_successor(&self, caller: Caller) {
        caller.send(Update::Taken);
        if !self.queue.is_empty() {
            caller.send(Update::Queued);
        }
        let (program, records, outbox) = (self.options.program.clone(), self.all_records(), self.outbox.clone());
        let ask = move || match ask(&program, &records) {
            Ok(()) => drop(outbox.send(Message::Upgrade(caller))),
            Err(why) => {
                caller.reply(Err(format!("nothing has changed, because {} cannot take over: {why}", program.display())))
            }
        };
        // Without a thread the caller is dropped, and hears a hang-up.
        let _ = self.crew.surroundings().pool.run(ask);
    }

    /// Commands that are under way would lose their outcome, so they finish first.
    pub(super) fn upgrade_when_idle(&mut self) {
        if self.is_stopping || self.queue.is_empty() {
            for caller in self.upgraders.drain(..) {
                self.is_upgrading = !self.is_stopping;
                caller.reply(if self.is_upgrading {
                    Ok(Reply::Done(None))
                } else {
                    Err("procman is shutting down".into())
                });
            }
        }
    }

    /// Brings the instances' threads to rest for good, and writes down all that they did, so that no event is lost.
    pub(super) fn take_last_reports(&mut self, inbox: &Receiver<Message>) {
        let (surroundings, (tell, are_at_rest)) = (self.crew.surroundings(), crossbeam_channel::bounded(1));
        // On another thread, because a launch can be stuck.
        let _ = surroundings.pool.run(move || {
            std::mem::forget(surroundings.activity.write());
            let _ = tell.send(());
        });
        let _ = are_at_rest.recv_timeout(REST_PATIENCE);
        for message in inbox.try_iter().take(inbox.len()) {
            if let Message::Report(report) = message {
                self.gather(report);
            }
        }
        self.take_gathered(|_| true);
        self.act();
    }
}

fn ask(program: &Path, records: &[u8]) -> Result<(), String> {
    let run = || {
        let mut input = File::from(memfd_create(c"procman-records", MFdFlags::MFD_CLOEXEC)?);
        input.write_all(records).and_then(|()| input.rewind())?;
        let mut command = Command::new(program);
        command
            .arg("--can-take-over")
            .env_remove(RESUME_VARIABLE)
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn()?;
        let (mut output, mut answer) = (child.stdout.take().expect("asked for above"), vec![0; 4096]);
        let has_answered = poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLIN)], PATIENCE_MILLISECONDS) == Ok(1);
        let length = if has_answered { output.read(&mut answer).unwrap_or(0) } else { 0 };
        child.kill().and_then(|()| child.wait())?;
        io::Result::Ok(String::from_utf8_lossy(&answer[..length]).into_owned())
    };
    match run().map_err(|error| describe(&error))? {
        answer if answer == CONSENT => Ok(()),
        answer if answer.starts_with(handover::REFUSAL) => Err(answer),
        _ => Err("it does not answer as procman does".into()),
    }
}
