//! The descriptor table, which the keeper shares with its supervisors, and what in it outlives one.

use super::proc;
use super::table::{MAX_DESCRIPTORS, Table};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;

/// What a kept descriptor is for. The numbers are part of what supervisors hand over.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Role {
    /// Open since before the first supervisor.
    Keeper = 1,
    Journal = 2,
    Stdout = 3,
    Stderr = 4,
    Seat = 5,
    Bound = 6,
    Filter = 7,
    Channel = 8,
    LocalSocket = 9,
    DrainListener = 10,
    NotifySocket = 11,
    Beacon = 12,
    Lock = 13,
    /// The start of a line that was read from the pipe whose descriptor is the owner.
    Unfinished = 14,
}

/// A descriptor that stays open if the supervisor dies, for the next one to adopt.
pub struct Kept {
    fd: OwnedFd,
    table: &'static Table,
}

impl Kept {
    pub fn new(table: &'static Table, fd: impl Into<OwnedFd>, role: Role, owner: u32) -> Self {
        let fd = fd.into();
        table.labels[fd.as_raw_fd() as usize].store(u64::from(owner) << 8 | role as u64, SeqCst);
        Self { fd, table }
    }

    /// Whatever else the next supervisor needs to know about it. Zero until it is set.
    pub fn detail(&self) -> u64 {
        self.table.details[self.fd.as_raw_fd() as usize].load(SeqCst)
    }

    pub fn set_detail(&self, detail: u64) {
        self.table.details[self.fd.as_raw_fd() as usize].store(detail, SeqCst);
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.table.labels[self.fd.as_raw_fd() as usize].store(0, SeqCst);
        if self.detail() != 0 {
            self.set_detail(0);
        }
    }
}

impl AsFd for Kept {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// What earlier supervisors kept, by role and owner. Whatever is not taken closes with this.
pub struct Inheritance(std::collections::BTreeMap<u64, Vec<Kept>>);

impl Inheritance {
    /// Made once for each supervisor, by [`super::succession::start_supervisor`].
    pub(super) fn collect(table: &'static Table, open: &[RawFd]) -> Self {
        let mut kept = std::collections::BTreeMap::<_, Vec<_>>::new();
        for &fd in open {
            let label = table.labels[fd as usize].load(SeqCst);
            if label > Role::Keeper as u64 {
                // SAFETY: it is open, and its last owner died with the supervisor before this one.
                kept.entry(label).or_default().push(Kept { fd: unsafe { OwnedFd::from_raw_fd(fd) }, table });
            }
        }
        Self(kept)
    }

    /// With their owners.
    pub fn take_all(&mut self, role: Role) -> Vec<(u32, Kept)> {
        let chosen = self.0.extract_if(.., |label, _| *label as u8 == role as u8);
        chosen.flat_map(|(label, all)| all.into_iter().map(move |kept| ((label >> 8) as u32, kept))).collect()
    }

    pub fn take(&mut self, role: Role, owner: u32) -> Vec<Kept> {
        self.0.remove(&(u64::from(owner) << 8 | role as u64)).unwrap_or_default()
    }
}

/// For the keeper, once: keeps all that is open now from children and from [`close_unkept`].
pub fn prepare(table: &Table) -> io::Result<()> {
    for fd in open_descriptors()? {
        table.labels[fd as usize].store(Role::Keeper as u64, SeqCst);
        if fd > libc::STDERR_FILENO {
            // SAFETY: only a flag changes.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    table.header.original_nofile.store(soft, SeqCst);
    let raised = hard.min(MAX_DESCRIPTORS as u64);
    setrlimit(Resource::RLIMIT_NOFILE, raised, hard)?;
    // Growing a shared table waits for an RCU grace period each time; growing it now is free.
    let highest = raised.min(1 << 15) as RawFd - 1;
    if let Ok(fd) = fcntl(io::stderr(), FcntlArg::F_DUPFD_CLOEXEC(highest)) {
        nix::unistd::close(fd)?;
    }
    Ok(())
}

/// For the keeper, around the `exec` of an upgrade.
pub fn set_surviving_exec(table: &Table, survives: bool) -> io::Result<()> {
    for fd in close_unkept(table)?.into_iter().filter(|&fd| fd > libc::STDERR_FILENO) {
        // SAFETY: only a flag changes.
        unsafe { libc::fcntl(fd, libc::F_SETFD, if survives { 0 } else { libc::FD_CLOEXEC }) };
    }
    Ok(())
}

/// For a process that has just begun and leaves for the background: whoever waits for the end of a
/// pipe that it inherited would wait for ever.
pub fn close_inherited() -> io::Result<()> {
    open_descriptors()?.into_iter().filter(|&fd| fd > libc::STDERR_FILENO).for_each(|fd| _ = nix::unistd::close(fd));
    Ok(())
}

/// For the keeper, while there is no supervisor. Returns what stays open.
pub(super) fn close_unkept(table: &Table) -> io::Result<Vec<RawFd>> {
    let (kept, unkept): (Vec<_>, Vec<_>) =
        open_descriptors()?.into_iter().partition(|&fd| table.labels[fd as usize].load(SeqCst) != 0);
    for fd in unkept {
        // Its owner was the supervisor that died.
        let _ = nix::unistd::close(fd);
    }
    Ok(kept)
}

fn open_descriptors() -> io::Result<Vec<RawFd>> {
    let mut open = proc::numbered_entries("/proc/self/fd")?;
    // SAFETY: it only asks. The listing had a descriptor of its own, which is closed by now.
    open.retain(|&fd| (fd as usize) < MAX_DESCRIPTORS && unsafe { libc::fcntl(fd, libc::F_GETFD) } != -1);
    Ok(open)
}

/// A pipe for a child's output: the end to read, which never blocks, and the end to write.
/// It fails a little before descriptors run out, so that stopping and `status` still work then.
pub fn output_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    const RESERVE: u64 = 32;
    static LIMIT: LazyLock<u64> = LazyLock::new(|| getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft));
    let (reader, writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
    if writer.as_raw_fd() as u64 + RESERVE > *LIMIT {
        return Err(Errno::EMFILE.into());
    }
    fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok((reader, writer))
}

/// A pipe that is open for writing too, so that whoever reads it never sees its end.
pub fn endless_pipe() -> io::Result<std::fs::File> {
    let (reader, _writer) = io::pipe()?;
    std::fs::File::options().read(true).write(true).open(format!("/proc/self/fd/{}", reader.as_raw_fd()))
}

/// Uses a descriptor as a file without owning it.
pub fn as_file<T>(fd: BorrowedFd, work: impl FnOnce(&std::fs::File) -> T) -> T {
    // SAFETY: the file is never dropped, and lives no longer than the borrow.
    work(&ManuallyDrop::new(unsafe { std::fs::File::from_raw_fd(fd.as_raw_fd()) }))
}
