//! One supervisor for each file. The kernel drops the lock with its holder, so none is ever stale.

use super::Place;
use crate::os::proc::own_namespace;
use crate::os::table::Family;
use crate::os::tree::{self, Member};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

pub struct Lock {
    file: File,
    family: Family,
    was_abandoned: bool,
}

pub enum LockError {
    /// By this keeper, if it has said so yet.
    Held(Option<u32>),
    Io(io::Error),
}

impl From<io::Error> for LockError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// The lock file's content. A clean exit empties it.
#[derive(Serialize, Deserialize)]
struct Holder {
    pid: u32,
    /// The inode of the pid namespace in which `pid` is right.
    namespace: u64,
    family: Family,
}

impl Holder {
    fn new(pid: u32, family: Family) -> Self {
        Self { pid, namespace: own_namespace(), family }
    }

    fn pid_here(self) -> Option<u32> {
        (self.namespace == own_namespace()).then_some(self.pid)
    }
}

/// How long to wait for a supervisor that is stopping its apps because its keeper was killed.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(30);

fn whole_file() -> libc::flock {
    libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 }
}

impl Lock {
    pub fn acquire(place: &Place, config: &Path) -> Result<Self, LockError> {
        let file = open(place)?;
        let began = Instant::now();
        while let Err(errno) = fcntl(&file, FcntlArg::F_OFD_SETLK(&whole_file())) {
            if errno != Errno::EAGAIN {
                return Err(LockError::Io(errno.into()));
            }
            let holder = place.holder().map(Holder::pid_here);
            if holder.is_some_and(|pid| pid.is_none_or(crate::os::proc::is_running))
                || began.elapsed() > ORPHAN_PATIENCE
            {
                return Err(LockError::Held(holder.flatten()));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        // Keeping an abandoned family means that its leftovers are found even if this start dies too.
        let abandoned = place.holder().map(|holder| holder.family);
        let family = abandoned.unwrap_or_else(Family::random);
        sign(&file, place, config, &Holder::new(std::process::id(), family))?;
        Ok(Self { file, family, was_abandoned: abandoned.is_some() })
    }

    /// For a running procman whose lock file has been deleted.
    pub fn renew(place: &Place, config: &Path, pid: u32, family: Family) -> io::Result<File> {
        let file = open(place)?;
        // Signed first, since whoever sees the lock goes on to read the rest.
        sign(&file, place, config, &Holder::new(pid, family))?;
        fcntl(&file, FcntlArg::F_OFD_SETLK(&whole_file()))?;
        Ok(file)
    }

    pub fn family(&self) -> Family {
        self.family
    }

    /// Whether the last holder died without stopping its apps.
    pub fn was_abandoned(&self) -> bool {
        self.was_abandoned
    }

    /// It then lasts as long as the process, through any upgrade.
    pub fn hold_for_good(self) {
        std::mem::forget(self.file);
    }
}

fn open(place: &Place) -> io::Result<File> {
    place.create()?;
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(place.lock_file())
}

fn sign(file: &File, place: &Place, config: &Path, holder: &Holder) -> io::Result<()> {
    file.write_all_at(format!("{:127}\n", serde_json::to_string(holder)?).as_bytes(), 0)?;
    place.set_config(config)
}

impl Place {
    fn holder(&self) -> Option<Holder> {
        serde_json::from_slice(&fs::read(self.lock_file()).ok()?).ok()
    }

    /// For the lock's holder: says that nothing was left behind. Failing to say so costs the next start one search.
    pub fn mark_clean(&self) {
        if self.holder().is_some_and(|holder| holder.pid == std::process::id()) {
            let _ = File::create(self.lock_file());
        }
    }

    /// While no keeper runs: what the last one left, if it was killed.
    pub fn leftovers(&self) -> Vec<Member> {
        self.holder().map_or_default(|holder| tree::family_members(holder.family, &self.untagged()))
    }

    pub fn is_locked(&self) -> bool {
        let mut lock = whole_file();
        File::open(self.lock_file()).is_ok_and(|file| fcntl(&file, FcntlArg::F_OFD_GETLK(&mut lock)).is_ok())
            && lock.l_type != libc::F_UNLCK as libc::c_short
    }

    /// The pid of the keeper that holds the lock. It needs no answer from the supervisor.
    pub fn keeper(&self) -> Option<u32> {
        self.holder().filter(|_| self.is_locked())?.pid_here()
    }
}
