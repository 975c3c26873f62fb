//! The supervisor's files in procman's home: the lock and the control socket. If they are deleted,
//! it makes them again when a command comes looking.

use super::{Message, Options, inputs};
use crate::control::Server;
use crate::instance::Surroundings;
use crate::os::describe;
use crate::os::descriptors::{Inheritance, Kept, Role};
use crate::store::Lock;
use crossbeam_channel::Sender;
use std::io;

struct Premises {
    surroundings: &'static Surroundings,
    options: Options,
    outbox: Sender<Message>,
    /// In place of the keeper's, whose file is gone.
    lock: Option<Kept>,
    server: Option<Server>,
}

pub fn open(
    surroundings: &'static Surroundings,
    options: &Options,
    outbox: Sender<Message>,
    inheritance: &mut Inheritance,
) -> io::Result<()> {
    let lit = || Some(Kept::new(surroundings.table, options.place.beacon().ok()?, Role::Beacon, 0));
    let beacon = inheritance.take(Role::Beacon, 0).pop().or_else(lit);
    let lock = inheritance.take(Role::Lock, 0).pop();
    let mut premises = Premises { surroundings, options: options.clone(), outbox, lock, server: None };
    let mut is_failing = premises.repair().inspect_err(complain).is_err();
    let attend = move || {
        while beacon.as_ref().is_some_and(|beacon| nix::unistd::read(beacon, &mut [0]).is_ok()) {
            is_failing = premises
                .repair()
                .inspect_err(|error| {
                    if !is_failing {
                        complain(error)
                    }
                })
                .is_err();
        }
        std::mem::forget(premises);
    };
    std::thread::Builder::new().name("beacon".into()).spawn(attend).map(drop)
}

fn complain(error: &io::Error) {
    log::error!("commands cannot reach this supervisor, for trouble with procman's home: {}", describe(error));
}

impl Premises {
    fn repair(&mut self) -> io::Result<()> {
        let (table, Options { place, config, .. }) = (self.surroundings.table, &self.options);
        if !place.is_locked() {
            let lock = Lock::renew(place, config, table.keeper() as u32, table.family())?;
            self.lock = Some(Kept::new(table, lock, Role::Lock, 0));
            log::warn!("{} was deleted, and has been made again", place.path().display());
        }
        if !self.server.as_ref().is_some_and(|_| Server::has_socket(place.path())) {
            self.server = Some(inputs::serve_clients(self.surroundings, place.path(), self.outbox.clone())?);
        }
        Ok(())
    }
}
