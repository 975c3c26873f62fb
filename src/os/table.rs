//! The memory that the keeper and each of its supervisors share: one record for each child.

use super::bell::Bell;
use super::peek::Errand;
use super::seccomp::CallInHand;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap};
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::{BorrowedFd, IntoRawFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};

const MAX_RECORDS: usize = 1 << 16;
pub(super) const MAX_DESCRIPTORS: usize = 1 << 18;

/// All zeros is an empty table. Pages that are never touched cost nothing.
#[repr(C)]
pub struct Table {
    pub header: Header,
    records: [Record; MAX_RECORDS],
    pub(super) labels: [AtomicU64; MAX_DESCRIPTORS],
    pub(super) details: [AtomicU64; MAX_DESCRIPTORS],
    /// The number of each record's app, by which the keeper shares out its time.
    apps: [AtomicU32; MAX_RECORDS],
    /// For each record, sessions in its tree whose members have lost the tag. 0 is none.
    sessions: [[AtomicI32; 4]; MAX_RECORDS],
}

#[repr(C, align(128))]
pub struct Header {
    family: AtomicU64,
    /// The soft limit on descriptors from before procman raised it.
    pub(super) original_nofile: AtomicU64,
    keeper: AtomicI32,
    keeper_pidfd: AtomicI32,
    pub(super) call_in_hand: CallInHand,
    pub(super) news: super::systemd::News,
    /// What procman exits with, once it is stopping.
    pub exit_status: AtomicU32,
    pub(super) errand: Errand,
    records_used: AtomicU32,
    /// The descriptor of the journal, or 0.
    pub journal: AtomicI32,
    /// 1 asks for a graceful stop, more for killing.
    pub stop_requests: AtomicU32,
    /// The wait status of the last supervisor that died.
    pub crash_status: AtomicI32,
    pub upgrades: AtomicU32,
    /// The supervisor is ending to make way for another program.
    pub wants_upgrade: AtomicBool,
    /// How many times `HUP` has come, and how many of those have been answered.
    pub reloads_asked: AtomicU32,
    pub reloads_done: AtomicU32,
    /// An earlier keeper of this family died, and may have left processes behind.
    pub has_leftovers: AtomicBool,
    /// The supervisor is ending on purpose, so its exit status is procman's.
    pub finished: AtomicBool,
}

/// Marks the processes of one keeper. With a record's number it makes the tag of one tree.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Family(u64);

impl std::fmt::Display for Family {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

impl Family {
    pub fn random() -> Self {
        Self(fastrand::u64(1 << 40..1 << 47))
    }

    pub(super) fn record_of(self, tag: u64) -> Option<usize> {
        (tag / MAX_RECORDS as u64 == self.0).then_some(tag as usize % MAX_RECORDS)
    }
}

#[repr(C)]
pub struct Record {
    /// Written by the kernel as it makes the child, so no child is ever unrecorded.
    pub(super) pid: AtomicI32,
    phase: AtomicU32,
    wait_status: AtomicI32,
    /// The owner's id, or 0 while the record is free.
    owner: AtomicU32,
    pub bell: Bell,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum Phase {
    /// No process of this record exists.
    Gone,
    Alive,
    /// The main process has ended, and the keeper is about to look for the rest.
    Reaped,
    /// The main process has ended, and others of its tree have not.
    Lingering,
}

impl Table {
    /// For the keeper, before it makes its first supervisor. It comes with the descriptor that holds it.
    pub fn create(family: Family) -> io::Result<(&'static Self, RawFd)> {
        let fd = memfd_create(c"procman-table", MFdFlags::MFD_CLOEXEC)?.into_raw_fd();
        let table = Self::inherit(fd)?;
        table.header.family.store(family.0, SeqCst);
        table.header.keeper.store(nix::unistd::getpid().as_raw(), SeqCst);
        let pidfd = super::tree::open_pidfd(table.keeper()).ok_or_else(io::Error::last_os_error)?;
        table.header.keeper_pidfd.store(pidfd.into_raw_fd(), SeqCst);
        Ok((table, fd))
    }

    /// `fd` came from [`Self::create`], perhaps that of a release whose table ended sooner.
    pub fn inherit(fd: RawFd) -> io::Result<&'static Self> {
        let size = NonZeroUsize::new(size_of::<Self>()).expect("the table has fields");
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the keeper never closes the descriptor. The mapping is page-aligned and never
        // unmapped, and every field has interior mutability and is valid as zero.
        unsafe {
            let file = BorrowedFd::borrow_raw(fd);
            nix::unistd::ftruncate(file, size.get() as i64)?;
            Ok(mmap(None, size, access, MapFlags::MAP_SHARED, file, 0)?.cast().as_ref())
        }
    }

    pub fn family(&self) -> Family {
        Family(self.header.family.load(SeqCst))
    }

    pub fn keeper(&self) -> i32 {
        self.header.keeper.load(SeqCst)
    }

    /// For the supervisor.
    pub fn keeper_is_alive(&self) -> bool {
        nix::unistd::getppid().as_raw() == self.keeper()
    }

    pub(super) fn wake_keeper(&self) {
        // SAFETY: the keeper never closes it.
        let pidfd = unsafe { BorrowedFd::borrow_raw(self.header.keeper_pidfd.load(SeqCst)) };
        super::tree::send_signal(pidfd, super::signals::WAKE as i32);
    }

    /// Every record that has ever been in use.
    pub fn records(&self) -> &[Record] {
        &self.records[..self.header.records_used.load(SeqCst) as usize]
    }

    /// Takes a free record for `owner`, which is not 0. `hint` is where to start looking.
    pub fn claim(&self, owner: u32, hint: usize) -> Option<&Record> {
        let is_claimed =
            |&number: &usize| self.records[number].owner.compare_exchange(0, owner, SeqCst, SeqCst).is_ok();
        let number = (hint..MAX_RECORDS).chain(0..hint).find(is_claimed)?;
        self.header.records_used.fetch_max(number as u32 + 1, SeqCst);
        // Until it is given one, it counts as an app of its own.
        self.apps[number].store(!(number as u32), SeqCst);
        Some(&self.records[number])
    }

    pub fn number_of(&self, record: &Record) -> usize {
        (std::ptr::from_ref(record).addr() - self.records.as_ptr().addr()) / size_of::<Record>()
    }

    pub fn set_app(&self, record: &Record, app: u32) {
        self.apps[self.number_of(record)].store(app, SeqCst);
    }

    pub(super) fn app_of(&self, record: &Record) -> u32 {
        self.apps[self.number_of(record)].load(SeqCst)
    }

    pub(super) fn sessions_of(&self, record: &Record) -> &[AtomicI32] {
        &self.sessions[self.number_of(record)]
    }

    pub(super) fn tag_of(&self, record: &Record) -> u64 {
        self.family().0 * MAX_RECORDS as u64 + self.number_of(record) as u64
    }
}

impl Record {
    /// Neither an exit code nor a signal.
    pub(super) const UNKNOWN_STATUS: i32 = -1;

    pub fn pid(&self) -> i32 {
        self.pid.load(SeqCst)
    }

    pub fn phase(&self) -> Phase {
        [Phase::Gone, Phase::Alive, Phase::Reaped, Phase::Lingering][self.phase.load(SeqCst) as usize]
    }

    pub fn owner(&self) -> Option<u32> {
        Some(self.owner.load(SeqCst)).filter(|&owner| owner != 0)
    }

    /// How the main process ended, once the phase is past `Alive`.
    pub fn exit_status(&self) -> ExitStatus {
        ExitStatus::from_raw(self.wait_status.load(SeqCst))
    }

    pub fn release(&self) {
        self.owner.store(0, SeqCst);
    }

    pub(super) fn begin_launch(&self) {
        self.pid.store(0, SeqCst);
        self.set_phase(Phase::Alive);
    }

    pub(super) fn end_main(&self, wait_status: i32) {
        self.wait_status.store(wait_status, SeqCst);
        self.set_phase(Phase::Reaped);
    }

    pub(super) fn set_phase(&self, phase: Phase) {
        self.phase.store(phase as u32, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::mem::offset_of;

    /// An upgrade maps the table of the release before. Moving a field needs a new `handover::FORMAT` and a migration.
    #[test]
    fn the_layout_is_that_of_format_1() {
        let header = [offset_of!(Header, call_in_hand), offset_of!(Header, exit_status), offset_of!(Header, finished)];
        let table = [offset_of!(Table, records), offset_of!(Table, labels), offset_of!(Table, apps)];
        assert_eq!((header, table, size_of::<Record>()), ([24, 124, 173], [256, 1_310_976, 5_505_280], 20));
        assert_eq!(offset_of!(Table, sessions), 5_767_424);
    }

    #[test]
    fn a_table_that_ends_before_the_apps_is_taken_over_whole() {
        let (old, fd) = Table::create(Family(7)).unwrap();
        old.claim(9, 3).unwrap().begin_launch();
        let file = std::fs::File::options().write(true).open(format!("/proc/self/fd/{fd}")).unwrap();
        file.set_len(offset_of!(Table, apps) as u64).unwrap();

        let table = Table::inherit(fd).unwrap();
        let record = &table.records()[3];
        assert_eq!((table.family(), record.owner(), record.phase()), (Family(7), Some(9), Phase::Alive));
        let last = table.claim(10, MAX_RECORDS - 1).unwrap();
        table.set_app(last, 5);
        assert_eq!((table.app_of(record), table.app_of(last)), (0, 5));
        assert!(table.sessions_of(last).iter().all(|session| session.load(SeqCst) == 0));
    }
}
